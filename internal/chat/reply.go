package chat

import (
	"errors"
	"io"
	"strings"
)

// A Reply is something that Claw sends to a chat.
type Reply struct {
	// ID is the same on every attempt to send this reply, and differs between replies.
	ID       string  `json:"-"`
	To       Address `json:"-"`
	Stored   bool    `json:"-"` // the outbox keeps it until Send succeeds
	Text     string  `json:"text,omitempty"`
	Markdown bool    `json:"markdown,omitempty"` // else Text is shown as it is
	// Plain is set by a channel that rendered Text in its own markup: the same words without it.
	Plain   string   `json:"-"`
	Alert   bool     `json:"alert,omitempty"`
	Buttons []Button `json:"buttons,omitempty"`
	File    *File    `json:"file,omitempty"` // Text is its caption
	// Open reads File. The outbox sets it.
	Open func() (io.ReadCloser, error) `json:"-"`

	// Final marks the last reply to a message. Its Text is empty when there is nothing to say.
	Final bool `json:"final,omitempty"`
	// Answers lists the ids of the messages that a final reply ends.
	Answers []string `json:"answers,omitempty"`
	Failure Failure  `json:"failure,omitempty"`
	Model   string   `json:"model,omitempty"`
	Usage   Usage    `json:"usage,omitzero"`
	// Hangup asks the channel to end the connection once this is sent.
	Hangup bool `json:"hangup,omitempty"`
}

// Empty reports whether a person would see nothing of the reply.
func (r Reply) Empty() bool { return r.Text == "" && r.File == nil }

// InWords is the reply for a channel that carries only text: a file is named, not sent.
func (r Reply) InWords() string {
	if r.File == nil {
		return r.Text
	}
	return strings.TrimSpace(r.Text + "\n[File: " + r.File.Path + ", in the workspace]")
}

// A Button sends its Command as if the person who pressed it had typed it.
type Button struct {
	Label   string `json:"label"`
	Command string `json:"command"` // at most 64 bytes
}

// A Failure is an error that tells a program why a message got no proper answer.
// Wrap one to give an error its code.
type Failure string

// The failures that clients tell apart.
const (
	Failed    Failure = "FAILED"
	Stopped   Failure = "STOPPED"
	Denied    Failure = "ACCESS_DENIED"
	Refused   Failure = "REFUSED"          // not accepted: too large, too many, or the store is down
	Answered  Failure = "ALREADY_ANSWERED" // it was sent again after its answer had gone
	OverSpent Failure = "INSUFFICIENT_CREDITS"
)

func (f Failure) Error() string { return string(f) }

// Because returns an error with this code that reads as text alone.
func (f Failure) Because(text string) error { return explained{f, text} }

type explained struct {
	code Failure
	text string
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.code }

// FailureOf is the code of err: empty for nil, and Failed where it has none.
func FailureOf(err error) Failure {
	if err == nil {
		return ""
	}
	if code, ok := errors.AsType[Failure](err); ok {
		return code
	}
	return Failed
}
