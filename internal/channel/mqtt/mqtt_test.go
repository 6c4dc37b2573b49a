package mqtt

import (
	"encoding/json"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"
	"pgregory.net/rapid"

	"claw/internal/chat"
	"claw/internal/proptest"
)

func TestOnlyAnEnvelopeHasAnID(t *testing.T) {
	for payload, want := range map[string][2]string{
		"\ufeffstatus\r\n":              {"", "status"},
		` {"text":"status", "id": -1 }`: {"-1", "status"},
		`{"id":"a#b","text":"x"}`:       {`"a#b"`, "x"},
		`{"id":null,"text":"x"}`:        {"", `{"id":null,"text":"x"}`},
		`{"id":"","text":"x"}`:          {"", "x"},
		`{"id":1,"text":2}`:             {"", `{"id":1,"text":2}`},
		`{"id":1,"text":"x","t":21}`:    {"", `{"id":1,"text":"x","t":21}`},
		`{"t":21,"text":"x"}`:           {"", `{"t":21,"text":"x"}`},
	} {
		if id, text := decode([]byte(payload)); [2]string{id, text} != want {
			t.Errorf("%s gave %q, %q", payload, id, text)
		}
	}
}

func TestEachAnswerCarriesItsCommandsID(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfN(rapid.StringN(1, 20, 20), 1, 3).Draw(t, "ids")
		reply := chat.Reply{Text: rapid.String().Draw(t, "text")}
		for _, id := range ids {
			payload, _ := json.Marshal(map[string]string{"id": id, "text": "hello"})
			m, _ := new(Channel).read(published{topic: "/a", payload: payload})
			reply.Answers = append(reply.Answers, m.ID)
		}
		payloads := encode(reply)
		for i, id := range ids {
			var got map[string]string
			if err := json.Unmarshal(payloads[i], &got); err != nil || got["id"] != id || got["text"] != reply.Text {
				t.Fatalf("got %s, %v", payloads[i], err)
			}
		}
	})
}

type published struct {
	paho.Message
	topic   string
	qos     byte
	payload []byte
}

func (p published) Topic() string   { return p.topic }
func (p published) Retained() bool  { return false }
func (p published) Qos() byte       { return p.qos }
func (p published) Payload() []byte { return p.payload }

func TestFullBacklogDropsOnlyWhatMayBeLost(t *testing.T) {
	b := newBacklog()
	for range maxBacklog + 10 {
		b.add(published{qos: 0})
	}
	b.add(published{qos: 1})
	if len(b.messages) != maxBacklog+1 || b.messages[maxBacklog].Qos() != 1 {
		t.Fatalf("it holds %d", len(b.messages))
	}
}
