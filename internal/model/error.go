package model

import (
	"errors"
	"time"

	"claw/internal/text"
)

// A Class sorts failures by what helps against them.
type Class string

// The classes.
const (
	RateLimit   Class = "rate_limit"
	Overloaded  Class = "overloaded" // also any fault of the server, and a broken stream
	Auth        Class = "auth"
	Billing     Class = "billing"
	Timeout     Class = "timeout"
	Overflow    Class = "context_overflow"
	BadRequest  Class = "bad_request"
	Unreachable Class = "unreachable"
	// BadReasoning means that the provider rejected reasoning from earlier in the
	// conversation. Only Message.WithoutReasoning, for the whole log, helps.
	BadReasoning Class = "bad_reasoning"
)

// ErrNoModel is the error of a chain with no provider.
var ErrNoModel = errors.New("no model is set up: set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY and restart, " +
	"or run Ollama with a chat model, or add a [providers] section to config.toml")

// An Error is a failed call to a provider.
type Error struct {
	Provider   string
	Class      Class
	Status     int           // of HTTP, or 0
	Message    string        // one line with the cause, free of secrets
	Hint       string        // the next step, if there is one
	RetryAfter time.Duration // how long the server asked us to wait
	Unbilled   bool          // the call surely cost nothing
	Window     int           // on Overflow, the real window if the server named it
}

func (e *Error) Error() string {
	line := e.Message
	if line == "" {
		line = string(e.Class)
	}
	if e.Provider != "" {
		line = e.Provider + ": " + line
	}
	if e.Hint != "" {
		line += " (" + e.Hint + ")"
	}
	return line
}

// RefusedWith reports whether the server turned a request down for its form, with one of the phrases.
// Some servers answer that with a 5xx.
func RefusedWith(err error, phrases ...string) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok || !e.Unbilled {
		return false
	}
	return (e.Class == BadRequest || e.Class == Overloaded) && text.Mentions(e.Message, phrases...)
}

// ClassOf is the class of err, or "" if it holds no *Error.
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return ""
}
