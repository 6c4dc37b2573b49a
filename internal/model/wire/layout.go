package wire

import (
	"bytes"
	"encoding/json"
	"maps"

	"claw/internal/model"
)

// A Part is one piece of an answer in its API's own form. Signed reasoning is
// valid only in its place among text and calls, so an answer that has any keeps
// the list of its parts as Message.Reasoning.
type Part struct {
	// Call marks the place of the message's next call, to which Fields are added.
	Call   bool   `json:"call,omitempty"`
	Fields Object `json:"fields,omitempty"`
}

// Replay returns the parts of an Assistant message: as they came, if it has
// kept them, and else its text followed by its calls.
func Replay(m *model.Message, text func(string) Object, call func(model.Call) Object) (out []any) {
	parts := keptParts(m)
	if parts == nil {
		if m.Text != "" {
			parts = append(parts, Part{Fields: text(m.Text)})
		}
		for range m.Calls {
			parts = append(parts, Part{Call: true})
		}
	}
	calls := m.Calls
	for _, part := range parts {
		if !part.Call {
			out = append(out, part.Fields)
			continue
		}
		fields := call(calls[0])
		maps.Copy(fields, part.Fields)
		out, calls = append(out, fields), calls[1:]
	}
	return out
}

// keptParts is nil unless the parts still fit the message.
func keptParts(m *model.Message) (parts []Part) {
	decoder := json.NewDecoder(bytes.NewReader(m.Reasoning))
	decoder.UseNumber()
	if decoder.Decode(&parts) != nil || len(parts) == 0 {
		return nil
	}
	calls := 0
	for _, part := range parts {
		if part.Call {
			calls++
		}
	}
	if calls != len(m.Calls) {
		return nil
	}
	return parts
}
