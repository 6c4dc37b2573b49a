package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"claw/internal/chat"
	"claw/internal/model"
)

// Limits on one answer.
const (
	MaxCalls = 256
	MaxParts = 2 * MaxCalls

	maxEvent    = 16 << 20 // bytes of one event, or of an answer that is no stream
	maxStream   = 64 << 20 // bytes of all events, which take some 300 for each token
	maxTokens   = 1 << 28  // of each kind: past any window, and small enough to add up
	maxDuration = time.Hour
)

// linger is how long the end of the body may trail the last event, for the connection to be kept.
const linger = 100 * time.Millisecond

// ErrDone is how a Reader reports the last event.
var ErrDone = errors.New("end of stream")

// An Answer is a reply as far as it has streamed.
type Answer struct {
	Text      Text
	Calls     []model.Call
	Parts     []Part
	Reasoning json.RawMessage // what must go back with the message, often its Parts
	Usage     chat.Usage
	Unseen    int // bytes of reasoning and calls
	Truncated bool
	// Complete says that the answer is whole, even if no event marks the end of the stream.
	Complete bool
}

// SoFar gives the Answer of a Reader that embeds it.
func (a *Answer) SoFar() *Answer { return a }

// A Reader reads one API's stream into the Answer that it embeds.
type Reader interface {
	// Read takes the next event, and must not keep its bytes.
	Read(event []byte) error
	// Finish is called once the whole stream has been read.
	Finish() error
	SoFar() *Answer
}

// Stream posts a request, and has r read the answer, which may be server-sent events or NDJSON.
func (e *Endpoint) Stream(ctx context.Context, path string, body Body, r Reader, onText func(string)) (model.Response, error) {
	a := r.SoFar()
	a.Text.OnText = onText
	err := e.exchange(ctx, http.MethodPost, path, "application/json", body, func(events io.Reader, stall *time.Timer) error {
		if err := e.readEvents(events, stall, r); err != nil {
			return err
		}
		return r.Finish()
	})
	if err != nil {
		return model.Response{Usage: a.Usage, Unseen: a.Unseen}, err
	}
	message := &model.Message{Text: a.Text.Finish(), Calls: a.Calls, Reasoning: a.Reasoning}
	return model.Response{Message: message, Usage: a.Usage, Truncated: a.Truncated}, nil
}

func (e *Endpoint) readEvents(body io.Reader, stall *time.Timer, r Reader) error {
	deadline := time.Now().Add(max(maxDuration, e.Stall))
	limited := &io.LimitedReader{R: body, N: maxStream}
	lines := bufio.NewScanner(limited)
	lines.Buffer(make([]byte, 2048), maxEvent)
	var err error
	for err == nil && lines.Scan() {
		stall.Reset(min(e.Stall, time.Until(deadline)))
		err = readLine(lines, r)
	}
	switch {
	case errors.Is(err, ErrDone):
		stall.Reset(linger)
		_, _ = io.Copy(io.Discard, limited) // a failure costs only the connection
		return nil
	case limited.N == 0 || errors.Is(lines.Err(), bufio.ErrTooLong):
		return TooLong()
	case err == nil && r.SoFar().Complete:
		return nil
	}
	return cmp.Or(lines.Err(), err, io.ErrUnexpectedEOF) // a line that was cut is not the server's bad JSON
}

// readLine passes on the event in the current line, if it holds one.
func readLine(lines *bufio.Scanner, r Reader) error {
	event, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
	event = bytes.TrimSpace(event)
	switch {
	case string(event) == "{": // Gemini breaks off with an error that takes several lines
		report := []byte("{")
		for len(report) < maxReport && lines.Scan() {
			report = append(report, lines.Bytes()...)
		}
		return Failure(report)
	case len(event) == 0, !isData && event[0] != '{':
		return nil
	}
	err := r.Read(event)
	if a := r.SoFar(); len(a.Calls) > MaxCalls || len(a.Parts) > MaxParts {
		return TooLong()
	}
	return err
}

// TooLong is the error for an answer past the limits on its size.
func TooLong() error {
	return &model.Error{Class: model.BadRequest, Message: "the answer is too long to be read"}
}

// Usage splits a count of prompt tokens that includes the cached ones.
func Usage(prompt, cacheRead, cacheWrite, output int) chat.Usage {
	sane := func(tokens int) int { return min(max(tokens, 0), maxTokens) }
	u := chat.Usage{CacheRead: sane(cacheRead), CacheWrite: sane(cacheWrite), Output: sane(output)}
	u.Input = sane(sane(prompt) - u.CacheRead - u.CacheWrite)
	return u
}
