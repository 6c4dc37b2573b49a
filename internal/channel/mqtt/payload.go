package mqtt

import (
	"bytes"
	"encoding/json"
	"strings"

	"claw/internal/chat"
	"claw/internal/text"
)

// maxID bounds an id, as it is written in JSON.
const maxID = 128

// An envelope gives a command an id. MQTT 3.1.1 has none by which to know a message that comes twice.
type envelope struct {
	ID    json.RawMessage `json:"id"` // a string or a number
	Text  string          `json:"text"`
	Error chat.Failure    `json:"error,omitempty"`
}

// decode returns a payload's text and, for an envelope, its id as JSON. Any other JSON, such as a sensor's reading, is text.
func decode(payload []byte) (id, message string) {
	if len(payload) > chat.MaxText { // enough for the gateway to refuse it
		return "", string(payload[:chat.MaxText+1])
	}
	message = strings.TrimSpace(text.Decode(payload))
	var fields map[string]json.RawMessage
	var inner string
	if json.Unmarshal([]byte(message), &fields) != nil || len(fields) != 2 || json.Unmarshal(fields["text"], &inner) != nil {
		return "", message
	}
	raw := fields["id"]
	if len(raw) == 0 || len(raw) > maxID || !bytes.ContainsAny(raw[:1], `"-0123456789`) {
		return "", message
	}
	return string(raw), inner
}

// encode returns an envelope for each id that a reply answers or, without one, its plain text.
func encode(reply chat.Reply) (payloads [][]byte) {
	for _, answered := range reply.Answers {
		_, id, _ := strings.Cut(answered, "#")
		if payload, err := json.Marshal(envelope{json.RawMessage(id), reply.InWords(), reply.Failure}); err == nil {
			payloads = append(payloads, payload)
		}
	}
	if payloads == nil {
		return [][]byte{[]byte(text.Printable(reply.InWords()))}
	}
	return payloads
}
