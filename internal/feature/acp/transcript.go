package acp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"claw/internal/chat"
	"claw/internal/process"
	"claw/internal/text"
)

const (
	// A reply holds this much of a turn's start, and then only the start and end of the rest.
	maxStreamed = 256 << 10
	maxRest     = 32 << 10

	// Of the tool calls between two texts, the first get a line each. The rest are counted, so many to a line.
	listedCalls  = 8
	countedCalls = 50
	maxOpenCalls = 256
	// An open call's input is kept for a request for permission that does not repeat it.
	maxInput = 32 << 10
)

// A transcript turns a turn's updates into one Markdown reply that only grows at its end.
type transcript struct {
	emit  func(chat.Event) // may be nil
	grown chan struct{}

	mu       sync.Mutex
	shown    strings.Builder
	streamed int
	rest     process.Output
	over     bool

	block   string // what was written last: "calls", "remark", or "text" and a message's id
	space   string // held back until more text follows
	open    []toolCall
	listed  int
	counted struct{ all, failed int }
}

func newTranscript(emit func(chat.Event)) *transcript {
	return &transcript{emit: emit, grown: make(chan struct{}, 1), rest: process.Output{Limit: maxRest}}
}

// write adds to a block, after a separator, or begins a new one.
func (t *transcript) write(block, separator, piece string) {
	if block != t.block {
		t.sumUp()
		t.block, t.listed, separator = block, 0, "\n\n"
	}
	if t.shown.Len() > 0 {
		piece = separator + piece
	}
	if piece = text.Clean(piece); t.over || t.shown.Len()+len(piece) > maxStreamed {
		t.over = true
		_, _ = t.rest.Write([]byte(piece))
		return
	}
	t.shown.WriteString(piece)
	select {
	case t.grown <- struct{}{}:
	default:
	}
}

// say adds a piece of one of the agent's messages.
func (t *transcript) say(messageID, piece string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	const blank = " \t\r\n"
	block := "text " + messageID
	if block != t.block {
		piece = strings.TrimLeft(piece, blank)
	}
	visible := strings.TrimRight(piece, blank)
	if visible != "" {
		t.write(block, t.space, visible)
		t.space = ""
	}
	if len(t.space) < 1000 {
		t.space += piece[len(visible):]
	}
}

// remark adds a paragraph of Claw's own.
func (t *transcript) remark(paragraph string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.write("remark", "\n\n", paragraph)
}

// track follows a tool call. It is shown once it has ended, when its title says most.
func (t *transcript) track(change toolCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := toolCall{change.ToolCallID, text.Line(change.Title, 100), text.Line(change.Kind, 20), change.Status, change.RawInput}
	if len(call.RawInput) > maxInput {
		call.RawInput = []byte("(Its input is too long to be shown.)")
	}
	if i := slices.IndexFunc(t.open, func(c toolCall) bool { return c.ToolCallID == call.ToolCallID }); i >= 0 {
		call.Title, call.Kind = cmp.Or(call.Title, t.open[i].Title), cmp.Or(call.Kind, t.open[i].Kind)
		if call.RawInput == nil {
			call.RawInput = t.open[i].RawInput
		}
		t.open = slices.Delete(t.open, i, i+1)
	}
	if call.Status != "completed" && call.Status != "failed" {
		t.open = append(t.open[max(0, len(t.open)+1-maxOpenCalls):], call)
	} else if call.Title != "" || call.Kind != "" {
		t.list(call)
	}
}

func (t *transcript) list(call toolCall) {
	if t.block == "calls" && t.listed >= listedCalls {
		if t.counted.all++; call.Status == "failed" {
			t.counted.failed++
		}
		if t.counted.all == countedCalls {
			t.sumUp()
		}
		return
	}
	mark := "✓"
	if call.Status == "failed" {
		mark = "✗"
	} else if call.Status != "completed" {
		mark = "…"
	}
	t.write("calls", "\n", mark+" "+call.label())
	t.listed++
}

// label is a call's kind and title. The title is code, so that nothing in it is read as Markdown.
func (c toolCall) label() string {
	title := "`" + cmp.Or(strings.TrimSpace(strings.ReplaceAll(c.Title, "`", "")), "tool") + "`"
	if c.Kind == "" || c.Kind == "other" || strings.HasPrefix(strings.ToLower(c.Title), c.Kind) {
		return title
	}
	return c.Kind + " " + title
}

func (t *transcript) sumUp() {
	if t.counted.all == 0 {
		return
	}
	line := fmt.Sprintf("… and %d more", t.counted.all)
	if t.counted.failed > 0 {
		line += fmt.Sprintf(", of which %d failed", t.counted.failed)
	}
	t.counted.all, t.counted.failed = 0, 0
	t.write("calls", "\n", line)
}

// latest is the open call with an id, or the newest for "".
func (t *transcript) latest(id string) toolCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, call := range slices.Backward(t.open) {
		if id == "" || call.ToolCallID == id {
			return call
		}
	}
	return toolCall{}
}

// ended says why a turn ended, if that is not the usual reason.
func (t *transcript) ended(reason string) {
	switch reason {
	case "max_tokens", "max_turn_requests":
		t.remark("(The agent reached its limit for one turn. Say \"continue\" to go on.)")
	case "refusal":
		t.remark("(The agent refused to go on.)")
	case "cancelled":
		t.remark("(The agent cancelled its turn.)")
	}
}

// stream emits what has been written since it last did.
func (t *transcript) stream() {
	t.mu.Lock()
	fresh := t.shown.String()[t.streamed:]
	t.streamed += len(fresh)
	t.mu.Unlock()
	if t.emit != nil && fresh != "" {
		t.emit(chat.Event{Kind: chat.Wrote, Text: fresh})
	}
}

// finish returns the reply. An error takes a reply's place, so it gets the end of what was said.
func (t *transcript) finish(err error) (string, error) {
	t.mu.Lock()
	for _, call := range t.open {
		t.list(call)
	}
	t.sumUp()
	if errors.Is(err, errCancelled) {
		t.write("remark", "\n\n", "(Cancelled.)")
		err = nil
	} else if err == nil && t.block == "" {
		t.write("remark", "", "(The agent gave no answer.)")
	}
	t.shown.WriteString(t.rest.String())
	reply := t.shown.String()
	t.mu.Unlock()
	if err == nil {
		t.stream()
	} else if reply != "" {
		err = fmt.Errorf("%w\n\nIt had got this far:\n%s", err, tail(reply, 1000))
	}
	return reply, err
}

func tail(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return "…" + strings.ToValidUTF8(s[len(s)-limit:], "")
}
