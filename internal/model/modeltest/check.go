package modeltest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"claw/internal/model"
)

const (
	maxImage    = 5 << 20 // in base64
	imageTokens = 1000
	noSignature = "skip_thought_signature_validator"
)

// refuse words a refusal as a service would, which is not how Go words an error.
func refuse(format string, args ...any) error { return fmt.Errorf(format, args...) }

// strictly decodes JSON, and refuses a field that the API does not have.
func strictly(data []byte, into any) error {
	if !utf8.Valid(data) {
		return errors.New("the request body is not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// add appends a message, and keeps the results of one step together.
func (x *exchange) add(m Message) {
	if n := len(x.Messages); n > 0 && m.Role == model.ToolRole && x.Messages[n-1].Role == model.ToolRole {
		x.Messages[n-1].Results = append(x.Messages[n-1].Results, m.Results...)
		x.Messages[n-1].Images = append(x.Messages[n-1].Images, m.Images...)
		return
	}
	x.Messages = append(x.Messages, m)
}

// check holds a request to the rules that the APIs share.
func (x *exchange) check(a api) error {
	if len(x.Messages) == 0 || x.Messages[0].Role != model.User || x.Messages[len(x.Messages)-1].Role == model.Assistant {
		return errors.New("the conversation must start and end with a user message")
	}
	if x.Model == "" || x.MaxTokens < 1 {
		return errors.New("a model and a positive limit on output tokens are required")
	}
	for i, name := range x.Tools {
		if !identifier(name, 64) || slices.Contains(x.Tools[:i], name) {
			return fmt.Errorf("tools.%d: the name %q is invalid or not unique", i, name)
		}
	}
	var open []string
	seen := map[string]bool{}
	for i, m := range x.Messages {
		for _, result := range m.Results {
			at := slices.Index(open, result.CallID)
			if at < 0 {
				return fmt.Errorf("messages.%d: the result for %q has no call in the previous message", i, result.CallID)
			}
			open = slices.Delete(open, at, at+1)
		}
		if len(open) > 0 {
			return errors.New(a.unpaired(open[0]))
		}
		for _, call := range m.Calls {
			if seen[call.ID] || !identifier(call.ID, 40) {
				return fmt.Errorf("messages.%d: the call id %q is invalid or not unique", i, call.ID)
			}
			if !identifier(call.Name, 64) || !json.Valid([]byte(call.Args)) || call.Args[0] != '{' {
				return fmt.Errorf("messages.%d: the call of %q needs a valid name, and an object as its arguments", i, call.Name)
			}
			seen[call.ID], open = true, append(open, call.ID)
		}
		if err := m.check(); err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	return nil
}

func (m Message) check() error {
	if strings.TrimSpace(m.Text) == "" && len(m.Calls)+len(m.Results)+len(m.Images) == 0 {
		return errors.New("all messages must have non-empty content")
	}
	for _, image := range m.Images {
		if size := base64.StdEncoding.EncodedLen(len(image.Data)); size > maxImage {
			return fmt.Errorf("image exceeds 5 MB maximum: %d bytes > %d bytes", size, maxImage)
		}
		if http.DetectContentType(image.Data) != image.MIME {
			return fmt.Errorf("image does not match the provided media type %s", image.MIME)
		}
	}
	return nil
}

func identifier(s string, limit int) bool {
	return s != "" && len(s) <= limit && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func tokens(bytes int) int { return (bytes + 3) / 4 }

// size counts the tokens of a request: its bytes, with images at a flat rate.
func (x *exchange) size() int {
	size, images := len(x.Body), 0
	for _, m := range x.Messages {
		for _, image := range m.Images {
			size, images = size-base64.StdEncoding.EncodedLen(len(image.Data)), images+1
		}
	}
	return tokens(size) + images*imageTokens
}

// sign makes a signature that only this API and model accept.
func (x *exchange) sign(what string) string {
	sum := sha256.Sum256([]byte(x.API + "\x00" + x.Model + "\x00" + what))
	return base64.StdEncoding.EncodeToString(sum[:12])
}

// addPart takes one of OpenAI's content parts: text, or an image as a data URL.
func (m *Message) addPart(text, imageURL string) error {
	if m.Text += text; imageURL == "" {
		return nil
	}
	kind, encoded, _ := strings.Cut(strings.TrimPrefix(imageURL, "data:"), ";base64,")
	data, err := base64.StdEncoding.DecodeString(encoded)
	m.Images = append(m.Images, model.Image{MIME: kind, Data: data})
	return err
}

// plainResult reads a result of an API that has no flag for a failure.
func plainResult(id, text string) Message {
	text, failed := strings.CutPrefix(text, "Error: ")
	return Message{Role: model.ToolRole, Results: []model.Result{{CallID: id, Text: text, Failed: failed}}}
}
