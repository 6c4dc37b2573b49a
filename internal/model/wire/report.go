package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"claw/internal/text"
)

const (
	maxReport  = 64 << 10 // bytes of an error that are read
	maxNesting = 12       // wrappings around its cause
)

// A report is what a server says of an error. Each API has its own form, and a
// gateway such as OpenRouter wraps that of the provider behind it.
type report struct {
	messages []string // from the outside in
	kind     string   // the innermost type
	labels   string   // every type, code and detail
	status   int      // of HTTP, where a code is one
	window   int
	details  json.RawMessage // Gemini's list, or Anthropic's object
}

func readReport(data []byte) (r report) {
	r.read(data, maxNesting)
	return r
}

// read takes in an object, a list that begins with one, or a string that holds either or plain words.
func (r *report) read(data []byte, depth int) {
	if data = bytes.TrimSpace(data); len(data) == 0 || depth == 0 {
		return
	}
	var quoted string
	var list []json.RawMessage
	switch {
	case !json.Valid(data):
		if !text.Mentions(string(data), "<html") { // a proxy's page says nothing that its status does not
			r.messages = append(r.messages, string(data))
		}
	case json.Unmarshal(data, &quoted) == nil:
		r.read([]byte(quoted), depth-1)
	case json.Unmarshal(data, &list) == nil && len(list) > 0:
		r.read(list[0], depth-1)
	default:
		r.readObject(data, depth)
	}
}

func (r *report) readObject(data []byte, depth int) {
	var fields struct {
		Type         string
		Code, Status any
		Window       int `json:"n_ctx"` // llama.cpp's
		Details      json.RawMessage

		Message, Error, Detail json.RawMessage
		Metadata               struct{ Raw json.RawMessage } // OpenRouter's

		// A server written with FastAPI or pydantic names a field that it refuses.
		Field   []any  `json:"loc"`
		Problem string `json:"msg"`
	}
	_ = json.Unmarshal(data, &fields) // a field of another type is skipped, and the rest is still read
	status, _ := fields.Code.(float64)
	r.kind, r.status, r.window = cmp.Or(fields.Type, r.kind), cmp.Or(r.status, int(status)), cmp.Or(r.window, fields.Window)
	r.labels += fmt.Sprintln(fields.Type, fields.Code, fields.Status, string(fields.Details))
	if Present(fields.Details) {
		r.details = fields.Details
	}
	if fields.Field != nil {
		r.messages = append(r.messages, fmt.Sprint(fields.Field, " ", fields.Problem))
	}
	for _, inner := range []json.RawMessage{fields.Message, fields.Error, fields.Detail, fields.Metadata.Raw} {
		r.read(inner, depth-1)
	}
}

// Present reports whether a field was there, and not null.
func Present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }
