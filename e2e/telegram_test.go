package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/model/modeltest"
)

const (
	tgGroup    = -100
	tgStranger = 9
	tgMention  = "@" + telegramtest.Username
)

type tgFields = telegramtest.Object

// A tgBot is a running gateway between the stand-ins for Telegram and a model.
type tgBot struct {
	*telegramtest.Server
	t       *testing.T
	gateway *rig.Gateway
	model   *modeltest.Server
}

func startTelegram(t *testing.T, script func(modeltest.Request) modeltest.Reply, moreConfig ...string) tgBot {
	t.Parallel()
	tg, config := withTelegram(t, "cli")
	model := newModel(t, script)
	config += free(model) + model.Config("ears", "openai") + "[models]\ntranscribe = \"ears\"\n" + strings.Join(moreConfig, "\n")
	return tgBot{tg, t, rig.Start(t, config), model}
}

func (b tgBot) next(chat int64) telegramtest.Message {
	b.t.Helper()
	message, err := b.Next(rig.Context(b.t), chat)
	rig.Must(b.t, err)
	return message
}

// expect wants the next message in a chat to hold each of the parts.
func (b tgBot) expect(chat int64, parts ...string) telegramtest.Message {
	b.t.Helper()
	message := b.next(chat)
	rig.Contains(b.t, message.Text, parts...)
	return message
}

func (b tgBot) until(done func() bool) {
	b.t.Helper()
	rig.Must(b.t, b.Wait(rig.Context(b.t), done))
}

func (b tgBot) called(method, key, value string) func() bool {
	return func() bool {
		return slices.ContainsFunc(b.Calls(method), func(c telegramtest.Call) bool { return strings.Contains(c.Params[key], value) })
	}
}

func (b tgBot) lastAsked() modeltest.Message {
	requests := b.model.Requests()
	messages := requests[len(requests)-1].Messages
	return messages[len(messages)-1]
}

func TestTelegramSplitsALongCodeBlockIntoValidMessages(t *testing.T) {
	var code strings.Builder
	for i := 0; code.Len() < 5500; i++ {
		fmt.Fprintf(&code, "\tif a[%d] < b && c > 0 { say(\"😀\") }\n", i)
	}
	b := startTelegram(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Text("**Here:**\n```go\n" + code.String() + "```\nDone.")
	})
	b.Fail("sendMessage", telegramtest.Flood(1), &telegramtest.Error{Code: http.StatusBadGateway, Description: "Bad Gateway"})
	b.Say(tgOwner, "write it")
	var read []string
	for len(read) == 0 || !strings.HasSuffix(read[len(read)-1], "Done.") {
		message := b.next(tgOwner)
		rig.Contains(t, message.HTML, `<pre><code class="language-go">`)
		read = append(read, message.Text)
	}
	if got, want := strings.Join(read, "\n"), "Here:\n\n"+code.String()+"\nDone."; got != want || len(read) < 2 {
		t.Fatalf("%d messages read:\n%s", len(read), got)
	}
}

func TestTelegramResendsRefusedMarkupAsPlainText(t *testing.T) {
	b := startTelegram(t, obedient)
	b.Fail("sendMessage", telegramtest.BadRequest("can't parse entities"))
	b.Say(tgOwner, "**bold**")
	if message := b.expect(tgOwner, "echo: bold"); message.HTML != "" || len(b.Calls("sendMessage")) != 2 {
		t.Fatalf("got %+v", message)
	}

	rig.Must(t, os.WriteFile(filepath.Join(b.gateway.Workspace(), "a.txt"), []byte("content"), 0o600))
	b.Say(tgOwner, `call send_file {"path":"a.txt","caption":"a literal <b>"}`)
	if file := b.expect(tgOwner, "a literal <b>"); file.FileName != "a.txt" || file.File != "content" {
		t.Fatalf("got %+v", file)
	}
	b.expect(tgOwner, "result: ")
}

func TestTelegramStopEndsAStreamingAnswer(t *testing.T) {
	for name, stop := range map[string]func(tgBot){
		"command": func(b tgBot) { b.Say(tgOwner, "/stop") },
		"button": func(b tgBot) {
			b.Offer(tgFields{"stopped_message_generation": tgFields{"chat": telegramtest.Chat(tgOwner), "draft_id": 1}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := startTelegram(t, func(r modeltest.Request) modeltest.Reply {
				if said(r) == "go on for ever" {
					return modeltest.Reply{Text: "**Once** upon", Hang: true}
				}
				return obedient(r)
			})
			b.Say(tgOwner, "go on for ever")
			b.until(b.called("sendMessageDraft", "text", "<b>Once</b> upon"))
			stop(b)
			b.expect(tgOwner, "Stop")
			rig.Eventually(t, "the model's connection is closed", func() bool { return b.model.Requests()[0].Context.Err() != nil })
			b.Say(tgOwner, "hi")
			b.expect(tgOwner, "echo: hi")
		})
	}
}

func TestTelegramStreamsIntoOneMessageInAGroup(t *testing.T) {
	gate := make(chan struct{})
	b := startTelegram(t, func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "one **two**", Gate: gate} })
	b.Post(tgGroup, tgOwner, tgFields{"text": tgMention + " count"})
	b.until(b.called("sendChatAction", "action", "typing"))
	gate <- struct{}{}
	b.expect(tgGroup, "one")
	close(gate)
	b.until(func() bool { return b.Messages(tgGroup)[0].HTML == "one <b>two</b>" })
	b.gateway.Stop()
	if messages := b.Messages(tgGroup); len(messages) != 1 || messages[0].Deleted {
		t.Fatalf("got %+v", messages)
	}
}

func TestTelegramAnswersInTheTopicThatAsked(t *testing.T) {
	b := startTelegram(t, obedient)
	ask := func(fields tgFields, topic int64, want string) {
		t.Helper()
		b.Post(tgGroup, tgOwner, fields)
		if message := b.expect(tgGroup, want); message.Topic != topic {
			t.Fatalf("got %+v, want topic %d", message, topic)
		}
	}
	inTopic := func(text string) tgFields {
		return tgFields{"text": text, "message_thread_id": 7, "is_topic_message": true}
	}
	b.Post(tgGroup, tgOwner, tgFields{"text": "not for the bot"})
	b.Post(tgGroup, tgStranger, tgFields{"text": tgMention + " let me in"})
	ask(tgFields{"text": tgMention + " in General", "message_thread_id": 1}, 0, "echo: in General")
	ask(inTopic(tgMention+" in seven"), 7, "echo: in seven")
	ask(inTopic("/reset"), 7, "leared")
	ask(tgFields{"text": tgMention + " again"}, 0, "echo: again")

	requests := b.model.Requests()
	rig.Lacks(t, string(requests[1].Body), "in General")
	rig.Contains(t, string(requests[2].Body), "in General")
	rig.Lacks(t, string(requests[2].Body), "in seven", "not for the bot", "let me in")
	if len(b.Messages(tgOwner)) > 0 || b.called("sendMessage", "message_thread_id", "1")() {
		t.Fatal("General was answered in private, or with a thread id")
	}
}

func TestTelegramGroupKeepsItsConversationWhenItMigrates(t *testing.T) {
	b := startTelegram(t, obedient)
	b.Post(-5, tgOwner, tgFields{"text": tgMention + " before"})
	b.expect(-5, "echo: before")
	b.Migrate(-5, tgGroup)
	b.Post(-5, tgOwner, tgFields{"migrate_to_chat_id": tgGroup})
	b.Post(tgGroup, tgOwner, tgFields{"text": tgMention + " after"})
	b.expect(tgGroup, "echo: after")
	rig.Contains(t, string(b.model.Requests()[1].Body), "echo: before")
}

// tgPicture is a PNG of noise, four bytes a pixel.
func tgPicture(t *testing.T, side int) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	var encoded bytes.Buffer
	rig.Must(t, png.Encode(&encoded, picture))
	return encoded.Bytes()
}

func TestTelegramTakesAlbumsDocumentsVoiceAndQuotes(t *testing.T) {
	b := startTelegram(t, obedient)
	b.until(func() bool { return len(b.Calls("getUpdates")) > 0 })
	b.gateway.Stop() // so that the whole album waits, however slow the machine
	for _, caption := range []string{"which?", "", ""} {
		b.Post(tgOwner, tgOwner, tgFields{"media_group_id": "1", "caption": caption, "photo": []tgFields{b.Upload(tgPicture(t, 8), nil)}})
	}
	b.gateway.Start()
	b.expect(tgOwner, "echo: ")
	if asked := b.lastAsked(); len(asked.Images) != 3 || !strings.Contains(asked.Text, "which?") {
		t.Fatalf("the model got %d images and %q", len(asked.Images), asked.Text)
	}

	b.Post(tgOwner, tgOwner, tgFields{"caption": "keep this", "document": b.Upload([]byte("milk"), tgFields{"file_name": "../../list.txt"})})
	b.expect(tgOwner, "echo: ")
	saved, _ := filepath.Glob(filepath.Join(b.gateway.Workspace(), "received", "*list.txt"))
	if len(saved) != 1 {
		t.Fatalf("saved %q", saved)
	}
	rig.Contains(t, b.lastAsked().Text, filepath.Base(saved[0]), "keep this")

	b.Post(tgOwner, tgOwner, tgFields{"voice": b.Upload([]byte("ring me tomorrow"), nil)})
	b.expect(tgOwner, "echo: ring me tomorrow")

	b.Post(tgOwner, tgOwner, tgFields{"text": "why?", "reply_to_message": tgFields{"from": telegramtest.Bot(), "text": "It is twelve."}})
	b.expect(tgOwner, "why?")
	rig.Contains(t, b.lastAsked().Text, "It is twelve.")
}

func TestTelegramImageAboveTheModelsLimitWedgesNothing(t *testing.T) {
	b := startTelegram(t, obedient) // the model's stand-in rejects an image above 5 MB
	b.Post(tgOwner, tgOwner, tgFields{"caption": "look", "document": b.Upload(tgPicture(t, 1230), tgFields{"file_name": "big.png", "mime_type": "image/png"})})
	b.expect(tgOwner, "echo: ")
	b.Say(tgOwner, "hi")
	b.expect(tgOwner, "echo: hi")
}

func TestTelegramButtonAnswersAQuestion(t *testing.T) {
	b := startTelegram(t, obedient, "[tools]", `ask = ["write"]`)
	b.Say(tgOwner, `call write {"path":"a.txt","content":"hi"}`)
	rig.Must(t, b.Press(tgOwner, b.expect(tgOwner, "a.txt"), "Approve"))
	b.until(b.called("sendMessage", "text", "result: Wrote 2 bytes"))
	b.until(func() bool { return len(b.Messages(tgOwner)[0].Buttons) == 0 })
}

func TestTelegramRunsNoEditedOrForwardedCommand(t *testing.T) {
	b := startTelegram(t, obedient)
	b.Say(tgOwner, "remember this")
	b.expect(tgOwner, "echo: ")
	b.Offer(tgFields{"edited_message": tgFields{"message_id": 1, "edit_date": time.Now().Unix(), "chat": telegramtest.Chat(tgOwner), "from": telegramtest.User(tgOwner), "text": "/clear"}})
	b.expect(tgOwner, "echo: /clear")
	b.Post(tgOwner, tgOwner, tgFields{"text": "/clear", "forward_origin": tgFields{"sender_user_name": "Eve"}})
	b.expect(tgOwner, "echo: /clear")
	rig.Contains(t, string(b.model.Requests()[2].Body), "remember this")
}

func TestTelegramStrangerReachesNoModelAndNoDownload(t *testing.T) {
	b := startTelegram(t, obedient)
	b.Post(tgStranger, tgStranger, tgFields{"caption": "hi", "document": b.Upload([]byte("x"), nil)})
	b.expect(tgStranger, "pair")
	b.until(b.called("setMyCommands", "commands", `"status"`))
	b.gateway.Stop()
	if len(b.model.Requests())+len(b.Calls("getFile")) > 0 {
		t.Fatal("the stranger got through")
	}
}

func TestTelegramTroubleIsToldToTheOwnerWithoutTheToken(t *testing.T) {
	b := startTelegram(t, obedient)
	console := b.gateway.Console()
	console.Ask("hello")
	b.Fail("getUpdates", telegramtest.Conflict())
	b.Say(tgOwner, "one")
	b.expect(tgOwner, "echo: one")
	rig.Contains(t, console.Notice().Message, "another program")
	b.Say(tgOwner, "two")
	b.expect(tgOwner, "echo: two")

	b.Revoke()
	notice := console.Notice().Message
	rig.Contains(t, notice, "revoked", "@BotFather")
	status := console.Ask("/status")
	rig.Contains(t, status, "revoked")
	_, secret, _ := strings.Cut(telegramtest.Token, ":")
	rig.Lacks(t, notice+status+b.gateway.Log.String(), secret)
}

func TestTelegramAnswersAnOldMessageButRunsNoOldCommand(t *testing.T) {
	b := startTelegram(t, obedient)
	lastNight := time.Now().Add(-9 * time.Hour).Unix()
	b.Post(tgOwner, tgOwner, tgFields{"text": "/clear", "date": lastNight})
	b.expect(tgOwner, "was not run")
	b.Post(tgOwner, tgOwner, tgFields{"text": "an old question", "date": lastNight})
	b.expect(tgOwner, "echo: an old question")
}

func TestTelegramMenuFollowsPairingAndUnpairing(t *testing.T) {
	b := startTelegram(t, obedient)
	pair := func(id int64, command string) string {
		b.Say(id, "/start")
		b.expect(id, "verify")
		b.Say(id, "/verify@"+telegramtest.Username+" "+rig.After(t, b.gateway.Ask(command), "code: "))
		device := rig.After(t, b.expect(id, "Device paired successfully!").Text, "Device ID: ")
		b.Say(id, "hi")
		b.expect(id, "echo: hi")
		return device
	}
	sees := func(id int64, command string) func() bool {
		return func() bool { return strings.Contains(b.Menu(id), `"`+command+`"`) }
	}
	pair(5001, "/invite Ann")
	phone := pair(5000, "pair")
	b.until(sees(5000, "invite"))
	b.until(sees(tgOwner, "invite"))
	if !sees(5001, "status")() || sees(5001, "invite")() {
		t.Fatalf("a member sees %s", b.Menu(5001))
	}
	b.gateway.Ask("unpair " + phone)
	b.until(func() bool { return !sees(5000, "invite")() })
}
