package mqtt

import (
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
	whole := strings.TrimSpace(text.Decode(payload))
	var fields map[string]json.RawMessage // not an envelope, whose names would match in any letter case
	if json.Unmarshal([]byte(whole), &fields) != nil || len(fields) != 2 {
		return "", whole
	}
	id = string(fields["id"])
	if !isID(id) || json.Unmarshal(fields["text"], &message) != nil {
		return "", whole
	}
	if id == `""` { // a sender that leaves it empty does not mean that all its messages are one
		return "", message
	}
	return id, message
}

// isID reports whether a JSON value is a string or a number, and short enough.
func isID(value string) bool {
	return value != "" && len(value) <= maxID && strings.ContainsAny(value[:1], `"-0123456789`)
}

// messageID is the gateway's id for an envelope's. No topic holds a "#".
func messageID(topic, id string) string { return topic + "#" + id }

// encode returns an envelope for each id that a reply answers or, without one, its plain text.
func encode(reply chat.Reply) (payloads [][]byte) {
	for _, answered := range reply.Answers {
		_, id, _ := strings.Cut(answered, "#")
		// It fails for a message that had no id.
		if payload, err := json.Marshal(envelope{json.RawMessage(id), reply.InWords(), reply.Failure}); err == nil {
			payloads = append(payloads, payload)
		}
	}
	if payloads == nil {
		return [][]byte{[]byte(text.Printable(reply.InWords()))}
	}
	return payloads
}
