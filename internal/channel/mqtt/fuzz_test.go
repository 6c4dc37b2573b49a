package mqtt

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"claw/internal/chat"
	"claw/internal/text"
)

// FuzzPayload follows a payload to the gateway, and its answer back.
func FuzzPayload(f *testing.F) {
	for _, payload := range []string{
		"status", "\xef\xbb\xbf status\r\n", "\xef\xbb\xbf{\"id\":\"\xe9\",\"text\":\"\"}", "\xff\xfe{\x00}\x00", `{"id": 7, "text": "once"}`, `{"text":"é\u0000","id":"a#\"<\u2028"}`, `{"id":"","text":null}`,
		`{"id":-1.5e999,"text":"x"}`, `{"id":1,"id":"two","text":"x"}`, `{"ID":1,"text":"x"}`, `{"id":[1],"text":{}}`, `{"id":"` + strings.Repeat("a", maxID-2) + `","text":""}`,
	} {
		f.Add("/a", []byte(payload))
	}
	f.Add("/caf\xe9\x00", []byte("status"))
	f.Fuzz(func(t *testing.T, topic string, payload []byte) {
		m, ok := new(Channel).read(published{topic: topic, payload: payload})
		if !ok || len(payload) > chat.MaxText || strings.Contains(topic, "#") { // no broker passes a wildcard on
			return
		}
		if stored := m.ID + m.From.Chat; stored != text.Clean(stored) || len(m.ID) > len(messageID(m.From.Chat, ""))+maxID {
			t.Fatalf("this cannot be stored: %+v", m)
		}
		answers := encode(chat.Reply{Text: "answer", Answers: []string{m.ID}})
		if len(answers) != 1 {
			t.Fatalf("the answers are %q", answers)
		}
		if m.ID == "" {
			if string(answers[0]) != "answer" {
				t.Fatalf("the answer is %q", answers[0])
			}
			return
		}
		asked, answered := fields(t, text.Decode(payload)), fields(t, string(answers[0]))
		if !reflect.DeepEqual(answered, map[string]any{"id": asked["id"], "text": "answer"}) {
			t.Fatalf("%v got the answer %v", asked, answered)
		}
		if said, _ := asked["text"].(string); said != m.Text {
			t.Fatalf("%v was read as %q", asked, m.Text)
		}
	})
}

func fields(t *testing.T, object string) (fields map[string]any) {
	decoder := json.NewDecoder(strings.NewReader(strings.TrimSpace(object)))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		t.Fatalf("%q: %v", object, err)
	}
	return fields
}
