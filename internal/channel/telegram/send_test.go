package telegram

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/gateway"
)

func (r *rig) send(chatID string, reply chat.Reply) error {
	reply.To = chat.Address{Channel: Name, Chat: chatID}
	for _, part := range r.channel.Format(reply) {
		if err := r.channel.Send(r.ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) sent(chatID int64) telegramtest.Message {
	r.Helper()
	m, err := r.tg.Next(r.ctx, chatID)
	r.must(err)
	return m
}

func markdown(text string) chat.Reply { return chat.Reply{Text: text, Markdown: true, Final: true} }

func withFile(reply chat.Reply, name, mime, content string) chat.Reply {
	reply.File = &chat.File{Name: name, MIME: mime, Size: int64(len(content))}
	reply.Open = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }
	return reply
}

func TestRefusedMarkupIsResentOnceAsPlainText(t *testing.T) {
	r := newRig(t)
	refusal := telegramtest.BadRequest("can't parse entities")
	r.tg.Fail("sendMessage", refusal)
	r.tg.Fail("sendDocument", refusal)
	r.must(r.send("7", markdown("**see** [this](https://x.org)")))
	r.must(r.send("7", withFile(markdown("a literal <b>"), "a.txt", "text/plain", "content")))
	r.equal(r.sent(alice).Text, "see this (https://x.org)")
	file := r.sent(alice)
	r.equal([]string{file.Text, file.HTML, file.File}, []string{"a literal <b>", "", "content"})
	r.equal(len(r.tg.Calls("sendMessage"))+len(r.tg.Calls("sendDocument")), 4)
}

func TestTextThatIsNotMarkdownIsShownAsItIs(t *testing.T) {
	r := newRig(t)
	r.must(r.send("7", chat.Reply{Text: "<b> *a* &amp;"}))
	r.equal(r.sent(alice).Text, "<b> *a* &amp;")
}

func TestOnlyWhatNoRetryCanMendDropsAReply(t *testing.T) {
	r := newRig(t)
	for code, permanent := range map[int]bool{400: true, 401: false, 403: true, 413: true, 500: false, 502: false} {
		r.tg.Fail("sendMessage", &telegramtest.Error{Code: code, Description: http.StatusText(code)})
		if err := r.send("7", markdown("hi")); err == nil || gateway.IsPermanent(err) != permanent {
			t.Errorf("%d: %v", code, err)
		}
	}
	r.tg.Fail("sendMessage", telegramtest.Flood(9))
	r.equal(r.send("7", markdown("**hi**")), gateway.RetryAfter(9*time.Second))
}

func TestAReplyFollowsItsChat(t *testing.T) {
	r := newRig(t).start()
	r.tg.Migrate(-5, group)
	r.must(r.send("-5", markdown("moved")))
	r.equal([]string{r.sent(group).Text, <-r.moves}, []string{"moved", "-5 to -100"})
	r.must(r.send("-100:9", markdown("**no such topic**")))
	r.equal(r.sent(group).HTML, "<b>no such topic</b>")
}

func TestInAGroupTheFirstPartPointsAtTheQuestion(t *testing.T) {
	r := newRig(t).start()
	r.tg.Post(group, alice, object{"message_id": 42, "text": "/x"})
	reply := markdown(strings.Repeat("word ", 1000))
	reply.Answers = []string{r.next().ID}
	r.must(r.send("-100", reply))
	r.equal([]int64{r.sent(group).ReplyTo, r.sent(group).ReplyTo}, []int64{42, 0})
}

func TestFilesGoOut(t *testing.T) {
	r := newRig(t)
	const png = "\x89PNG\r\n\x1a\n..."
	long := strings.Repeat("x", 1025)
	r.must(r.send("7", withFile(markdown("*a*"), "a.png", "image/png", png)))
	r.must(r.send("7", withFile(markdown(long), "b \"é\"\r\n.png", "image/png", "no picture")))
	r.equal(r.sent(alice), telegramtest.Message{ID: 1, Chat: alice, Text: "a", HTML: "<i>a</i>", FileName: "a.png", File: png, IsPhoto: true})
	r.equal(r.sent(alice), telegramtest.Message{ID: 2, Chat: alice, FileName: `b "é" .png`, File: "no picture"})
	r.equal(r.sent(alice).Text, long)
}

func TestFetch(t *testing.T) {
	r := newRig(t)
	body, err := r.channel.Fetch(r.ctx, chat.File{Ref: r.tg.Upload([]byte("content"), nil)["file_id"].(string)})
	r.must(err)
	defer body.Close()
	content, err := io.ReadAll(body)
	r.equal([]any{string(content), err}, []any{"content", nil})

	_, err = r.channel.Fetch(r.ctx, chat.File{Ref: r.tg.Upload(make([]byte, 21<<20), nil)["file_id"].(string)})
	r.equal([]any{err.Error(), gateway.IsPermanent(err)}, []any{"a Telegram bot can download files of up to 20 MB only", true})
}

func TestAPressIsItsCommandAndTakesTheButtonsAway(t *testing.T) {
	r := newRig(t).start()
	r.must(r.send("7", chat.Reply{Text: "Run it?", Buttons: []chat.Button{{Label: "Yes", Command: "/yes 1"}, {Label: "No", Command: "/no 1"}}}))
	r.must(r.tg.Press(alice, r.sent(alice), "No"))
	m := r.next()
	r.equal([]string{m.From.Chat, m.Sender.Source, m.Text}, []string{"7", "7", "/no 1"})
	r.until(func() bool { return len(r.tg.Messages(alice)[0].Buttons) == 0 })
	r.equal(len(r.tg.Calls("answerCallbackQuery")), 1)
}

func TestAPrivateChatSeesTypingThenDrafts(t *testing.T) {
	r := newRig(t)
	for _, soFar := range []string{"", "**It", "**It is**"} {
		r.must(r.channel.Preview(r.ctx, "7", soFar))
	}
	drafts := r.tg.Calls("sendMessageDraft")
	r.equal([]int{len(r.tg.Calls("sendChatAction")), len(drafts), len(r.tg.Messages(alice))}, []int{1, 2, 0})
	r.equal([]string{drafts[1].Params["text"], drafts[1].Params["can_stop"]}, []string{"<b>It is</b>", "true"})
}

func TestAServerWithoutDraftsShowsTyping(t *testing.T) {
	r := newRig(t)
	r.tg.Fail("sendMessageDraft", &telegramtest.Error{Code: http.StatusNotFound, Description: "Not Found"})
	_ = r.channel.Preview(r.ctx, "7", "a")
	r.must(r.channel.Preview(r.ctx, "7", "a b"))
	r.equal([]int{len(r.tg.Calls("sendMessageDraft")), len(r.tg.Calls("sendChatAction"))}, []int{1, 1})
}

func TestAGroupsPreviewLeavesNoTrace(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*rig)
		reply     chat.Reply
		edited    bool
	}{
		"it becomes the answer":      {func(*rig) {}, markdown("one two three"), true},
		"it is the answer already":   {func(*rig) {}, markdown("one two"), true},
		"a notice takes its place":   {func(*rig) {}, chat.Reply{Text: "Stopped."}, false},
		"somebody has deleted it":    {func(r *rig) { r.channel.deleteMessage(r.ctx, "-100", 1) }, markdown("*three*"), false},
		"its turn ended a while ago": {func(r *rig) { r.channel.previews["-100"] = preview{messageID: 1} }, markdown("another"), false},
		"the first try meets a limit": {func(r *rig) {
			r.tg.Fail("editMessageText", telegramtest.Flood(1))
			r.equal(r.send("-100", markdown("three")), gateway.RetryAfter(time.Second))
		}, markdown("three"), true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.must(r.channel.Preview(r.ctx, "-100", "one"))
			r.must(r.channel.Preview(r.ctx, "-100", "one two"))
			c.meanwhile(r)
			r.must(r.send("-100", c.reply))
			var standing []string
			for _, m := range r.tg.Messages(group) {
				if !m.Deleted {
					standing = append(standing, m.Text)
					r.equal(m.Edits > 0, c.edited)
				}
			}
			r.equal(standing, []string{strings.Trim(c.reply.Text, "*")})
		})
	}
}
