package telegram

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/config"
)

// richSample is formatted text as an app sends it: with no text field.
const richSample = `{"blocks":[
	{"type":"heading","size":1,"text":"Plan"},
	{"type":"paragraph","text":["See ",{"type":"url","text":{"type":"bold","text":"this"},"url":"https://x.org"},{"type":"custom_emoji","alternative_text":"!"}]},
	{"type":"list","items":[{"label":"1.","has_checkbox":true,"is_checked":true,"blocks":[
		{"type":"paragraph","text":"pack"},{"type":"list","items":[{"label":"•","blocks":[{"type":"paragraph","text":"socks"}]}]}]}]},
	{"type":"table","cells":[[{"text":"a"},{"text":"b"}],[{},{"text":"2"}]],"caption":"sums"},
	{"type":"details","summary":"more","blocks":[{"type":"mathematical_expression","expression":"x^2"}]},
	{"type":"photo","photo":[{"file_id":"p"}],"caption":{"text":"a view","credit":"Ann"}}]}`

// FuzzUpdates reads a poll's updates as Run does.
func FuzzUpdates(f *testing.F) {
	const private, inGroup = `"from":{"id":7,"first_name":"A"},"chat":{"id":7},"date":1,`, `"from":{"id":7},"chat":{"id":-100},`
	long := `"message":{` + private + `"text":"` + strings.Repeat("a", splitLength) + `"}`
	album := `"message":{` + inGroup + `"media_group_id":"g","photo":[{"file_id":"p"}],"caption":"@claw_test_bot hi"}`
	for _, updates := range [][]string{
		{`"message":{` + private + `"text":"hi","entities":[{"url":"https://x.org"}],"quote":{"text":"q"},"via_bot":{}}`},
		{`"message":{` + inGroup + `"text":"\u2003\u2003/é@x"}`, `"message":{` + inGroup + `"text":"\u2003\u2003/llm@claw_test_bot é"}`},
		{`"message":{` + inGroup + `"is_topic_message":true,"message_thread_id":3,"text":"/x","reply_to_message":{"from":{"id":8},"voice":{"file_id":"v"}}}`},
		{`"message":{` + inGroup + `"text":"?","reply_to_message":{"from":{"id":123456},"sticker":{"emoji":"x"}}}`},
		{`"message":{` + private + `"caption":"/clear","document":{"file_id":"d"},"forward_origin":{"chat":{"title":"News"}}}`},
		{`"message":{` + private + `"location":{"latitude":1.5}}`, `"message":{` + private + `"contact":{"phone_number":"1"}}`},
		{`"message":{` + private + `"audio":{}}`, `"message":{` + private + `"video_note":{}}`, `"message":{` + inGroup + `"sender_chat":{}}`},
		{`"message":{` + private + `"rich_message":` + richSample + `}`},
		{`"edited_message":{` + private + `"edit_date":2,"text":"/clear"}`, `"poll":{}`},
		{`"callback_query":{"id":"1","from":{"id":7},"data":"/yes","message":{"chat":{"id":-100}}}`, `"stopped_message_generation":{"chat":{"id":7}}`},
		{long, album, `"message":{` + private + `"text":"b"}`, album},
	} {
		f.Add([]byte("[{" + strings.Join(updates, "},{") + "}]"))
	}
	c := New(config.Telegram{BotToken: telegramtest.Token})
	c.username = telegramtest.Username
	f.Fuzz(func(t *testing.T, answer []byte) {
		var updates []update
		_ = json.Unmarshal(answer, &updates) // as the client does, what could be read is used
		updates = updates[:min(len(updates), maxBatch-1)]
		for i := range updates {
			updates[i].ID = int64(i + 1)
		}
		l := newBacklog()
		now := time.Now()
		l.gather(updates, now)
		complete, waiting := l.gather(updates, now.Add(gatherQuiet))
		if waiting || len(slices.Concat(complete...)) != len(updates) {
			t.Fatalf("of %d updates, these were taken: %v", len(updates), complete)
		}
		for _, b := range complete {
			m, ok, err := c.translate(t.Context(), b)
			if err != nil {
				t.Fatal(err)
			}
			if ok {
				checkMessage(t, b, m)
			}
		}
	})
}

func checkMessage(t *testing.T, b bundle, m chat.Message) {
	if !utf8.ValidString(m.Text+m.Quote) || (m.Text == "" && m.Files == nil) || (m.Group != "") != parsePlace(m.From.Chat).isGroup() {
		t.Fatalf("%+v", m)
	}
	for _, u := range b {
		if u.Message == nil {
			continue
		}
		if m.Sender.Source != decimal(u.Message.From.ID) || m.From.Chat != u.Message.place().String() {
			t.Fatalf("%+v is taken for a part of %+v", u.Message, m)
		}
	}
	if first := b[0].Message; first != nil && first.Forwarded != nil && !m.Literal {
		t.Fatalf("somebody else's words may be a command: %+v", m)
	}
}
