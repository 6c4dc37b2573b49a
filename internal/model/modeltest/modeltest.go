// Package modeltest is a strict stand-in for the model APIs, all on one
// loopback server. It refuses what the real services refuse, in their words,
// and otherwise answers from a script:
//
//	s := modeltest.New(t, modeltest.Script(func(r modeltest.Request) modeltest.Reply {
//		return modeltest.Reply{Text: "you said " + r.LastUserText()}
//	}))
//	toml := s.Config("main", "anthropic")
package modeltest

import (
	"context"
	"slices"
	"time"

	"claw/internal/chat"
	"claw/internal/model"
)

// APIs lists the values of a provider's api that the stand-in serves.
func APIs() []string { return []string{"openai", "anthropic", "openai-responses", "gemini", "ollama"} }

// A Request is a request that passed the checks, in a form common to all APIs.
type Request struct {
	Context   context.Context // ends when the client goes
	API       string
	Model     string // Server.Config sets it to the provider's name
	System    string
	Tools     []string
	Messages  []Message
	MaxTokens int
	Body      []byte
	// Usage is the request's size as the stand-in counts it, about four bytes a token.
	Usage chat.Usage
}

// A Message is one message of a Request. The results of one step are in one ToolRole message.
type Message struct {
	Role      model.Role
	Text      string
	Reasoning string
	Calls     []Call
	Results   []model.Result
	Images    []model.Image
}

// A Call is a tool call. In a Reply, ID may be left out, and so may Args.
type Call = model.Call

// LastUserText is the text of the newest user message that has any.
func (r Request) LastUserText() string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == model.User && m.Text != "" {
			return m.Text
		}
	}
	return ""
}

// LastResults are the results that have come since the assistant last spoke.
func (r Request) LastResults() []model.Result {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role != model.User {
			return m.Results
		}
	}
	return nil
}

// A Reply is what the stand-in does with a request.
type Reply struct {
	Reasoning string // sent first, and signed where the API signs it
	Text      string
	Calls     []Call
	// Signed makes chat completions attach a thought signature to the first call, and insist on it later.
	Signed    bool
	Truncated bool // as a Text longer than MaxTokens is anyway

	// Pace makes Text stream word by word. It is called before each, from 0 on, and may block.
	Pace func(word int)
	// Gate does the same, and holds each word until it can receive. Close it to let all pass.
	Gate <-chan struct{}
	// Hang sends Text, if any, and then nothing until the client goes.
	Hang bool
	// Break ends the stream after Text, or half-way through the first call if there
	// is one. Gemini and Ollama send calls whole, so there it comes after them.
	Break Break

	// Status makes the reply an HTTP error with the message Error.
	Status     int
	Error      string
	RetryAfter time.Duration

	Usage   chat.Usage // reported in place of the stand-in's own count, unless zero
	NoUsage bool
}

// A Break is a way for a stream to fail.
type Break int

// The ways.
const (
	Cut        Break = iota + 1 // the connection drops
	EndEarly                    // the body ends properly, but before the last event
	ErrorEvent                  // the API's own report of an overload
)

// Text is a reply of only text.
func Text(text string) Reply { return Reply{Text: text} }

// Use is a reply that calls one tool with JSON arguments.
func Use(tool, args string) Reply { return Reply{Calls: []Call{{Name: tool, Args: args}}} }

// An Option configures a Server.
type Option func(*Server)

// Script sets what answers requests, possibly many at once. Without one, the reply is "ok".
func Script(script func(Request) Reply) Option { return func(s *Server) { s.script = script } }

// Replies is a script that gives these replies in turn, and the last one from then on.
func Replies(replies ...Reply) Option {
	return func(s *Server) {
		s.script = func(Request) Reply {
			s.mu.Lock()
			defer s.mu.Unlock()
			reply := replies[0]
			if len(replies) > 1 {
				replies = replies[1:]
			}
			return reply
		}
	}
}

// Window sets the size in tokens above which a request overflows. It is 200,000 by default.
func Window(tokens int) Option { return func(s *Server) { s.window = tokens } }

// Key sets the only API key that is accepted. It is "stand-in-key" by default.
func Key(key string) Option { return func(s *Server) { s.key = key } }

// Workspace makes the key one that Anthropic takes only with the id of a workspace.
func Workspace(id string) Option { return func(s *Server) { s.workspace = id } }

// Forget keeps requests out of Server.Requests, for a long run.
func Forget() Option { return func(s *Server) { s.forget = true } }
