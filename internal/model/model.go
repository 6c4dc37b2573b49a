// Package model is Claw's view of language models: a provider-neutral
// conversation, the interface that each API implements, and failover between
// providers. Each API has a subpackage.
package model

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"

	"claw/internal/chat"
)

// A Model is one model behind one API.
type Model interface {
	// Stream answers a request, passing each piece of visible text to onText.
	// A failure is an *Error, unless ctx ended. A failed Response holds only
	// the usage reported so far and Unseen. Call it through a Provider, which repairs the
	// messages first.
	Stream(ctx context.Context, req *Request, onText func(string)) (Response, error)
}

// A Request is one call to a model.
type Request struct {
	System    string
	Tools     []Tool
	Messages  []*Message // any log, cut anywhere
	MaxTokens int
	CacheKey  string // the same for all requests of one conversation
	Window    int    // set by the Provider, for an API that must be told
}

// A Tool is a function that the model may call.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage // a JSON Schema object
}

// A Response is a finished answer.
type Response struct {
	Message   *Message
	Usage     chat.Usage // zero if the server reported none
	Unseen    int        // of a failed one: the bytes of reasoning and calls that had come, which are billed too
	Truncated bool       // it hit MaxTokens, so Message has no calls
}

// A Role says who wrote a message.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	ToolRole  Role = "tool"
)

// A Message is one step of a conversation. It is never changed once it has been in a Request.
type Message struct {
	Role    Role     `json:"role"`
	Text    string   `json:"text,omitempty"`
	Images  []Image  `json:"images,omitempty"`
	Calls   []Call   `json:"calls,omitempty"`   // of an Assistant message
	Results []Result `json:"results,omitempty"` // of a ToolRole message
	// Origin names the provider and model that wrote an Assistant message.
	Origin string `json:"origin,omitempty"`
	// Reasoning is in its API's own form, and goes back to Origin only.
	Reasoning json.RawMessage `json:"reasoning,omitempty"`

	memo   atomic.Pointer[memo]
	source *Message // of a repaired copy: the message in the log, which keeps the memo
}

// Clone returns a copy to edit. It shares the slices.
func (m *Message) Clone() *Message {
	return &Message{Role: m.Role, Text: m.Text, Images: m.Images, Calls: m.Calls, Results: m.Results, Origin: m.Origin, Reasoning: m.Reasoning}
}

// WithoutReasoning returns a copy with nothing that a provider signed: no Reasoning, and no Opaque in its calls.
func (m *Message) WithoutReasoning() *Message {
	plain := m.Clone()
	plain.Reasoning, plain.Calls = nil, slices.Clone(m.Calls)
	for i := range plain.Calls {
		plain.Calls[i].Opaque = nil
	}
	return plain
}

// An Image is a picture that every API accepts.
type Image struct {
	MIME string `json:"mime"`
	Data []byte `json:"data"`
}

// A Call is the model's request to run a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Args string `json:"args"` // JSON as the model wrote it, so perhaps not valid
	// Opaque is what the API attached to the call, and goes back to the message's Origin only.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// A Result answers a Call.
type Result struct {
	CallID string `json:"call_id"`
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
	Name   string `json:"-"` // the call's, set by Repair
}
