package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"strings"
	"unicode/utf8"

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

// AddPart adds a part that is not a call.
func (a *Answer) AddPart(fields Object) { a.Parts = append(a.Parts, Part{Fields: fields}) }

// AddCall adds a call, and its place among the parts, with any fields that must go back with it.
func (a *Answer) AddCall(call model.Call, fields Object) {
	a.Calls, a.Parts = append(a.Calls, call), append(a.Parts, Part{Call: true, Fields: fields})
}

// Replay returns the parts of an Assistant message: as they came, if it has
// kept them, and else its text followed by its calls.
func Replay(m *model.Message, text func(string) Object, call func(model.Call) Object) (out []Object) {
	parts := keptParts(m)
	if parts == nil {
		if m.Text != "" {
			out = append(out, text(m.Text))
		}
		return append(out, Each(m.Calls, call)...)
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
	if len(m.Reasoning) == 0 || decodeExactly(m.Reasoning, &parts) != nil || len(parts) == 0 {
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

// decodeExactly keeps numbers as they were written.
func decodeExactly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Content returns a message's images, followed by its text if it has any.
func Content(m *model.Message, image func(model.Image) Object, text func(string) Object) []Object {
	parts := Each(m.Images, image)
	if m.Text != "" {
		parts = append(parts, text(m.Text))
	}
	return parts
}

// Each turns values into an API's objects.
func Each[T any](values []T, convert func(T) Object) (out []Object) {
	for _, value := range values {
		out = append(out, convert(value))
	}
	return out
}

// Declare describes tools, each with its parameters in the named field.
func Declare(tools []model.Tool, parameters string) []Object {
	return Each(tools, func(tool model.Tool) Object {
		schema := objectOr(string(tool.Schema), `{"type":"object","properties":{}}`)
		return Object{"name": tool.Name, "description": tool.Description, parameters: schema}
	})
}

// Args is a call's arguments as an object that any server can parse: "{}" if the model wrote none such.
func Args(call model.Call) json.RawMessage { return objectOr(call.Args, `{}`) }

func objectOr(source, otherwise string) json.RawMessage {
	raw := bytes.TrimSpace([]byte(source))
	if !json.Valid(raw) || raw[0] != '{' {
		return json.RawMessage(otherwise)
	}
	if utf8.Valid(raw) && !strings.Contains(source, `\ud`) && !strings.Contains(source, `\uD`) {
		return raw
	}
	// Go reads half a surrogate pair, but the servers do not.
	var fields Object
	_ = decodeExactly(raw, &fields) // it is valid
	return JSON(fields)
}

// ResultText is a result for an API that has no flag for a failure.
func ResultText(result model.Result) string {
	if result.Failed {
		return "Error: " + result.Text
	}
	return result.Text
}

// DataURL is an image as OpenAI's APIs take it.
func DataURL(image model.Image) string {
	return "data:" + image.MIME + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

// TextBlock is text as a part of a message, for Anthropic and for chat completions.
func TextBlock(text string) Object { return Object{"type": "text", "text": text} }

// MarkCached asks Claude to cache a request as far as the end of a block, or of the whole request. It returns the object.
func MarkCached(o Object) Object {
	o["cache_control"] = Object{"type": "ephemeral"}
	return o
}

// MarkMessageCached puts the mark on a message's last block.
func MarkMessageCached(message Object) {
	if text, ok := message["content"].(string); ok {
		message["content"] = []Object{TextBlock(text)}
	}
	blocks := message["content"].([]Object)
	MarkCached(blocks[len(blocks)-1])
}

// NoSignature is what Gemini takes in place of a thought signature, on a call that it did not make.
const NoSignature = "skip_thought_signature_validator"
