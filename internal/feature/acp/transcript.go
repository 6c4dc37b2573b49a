package acp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"claw/internal/chat"
	"claw/internal/clock"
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
	maxTitle     = 100 // bytes of a call's title that its line shows

	maxSpace = 1000 // bytes of white space in a row
)

// A transcript turns a turn's updates into one Markdown reply that only grows at its end.
type transcript struct {
	emit  func(chat.Event) // may be nil
	grown clock.Bell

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
	return &transcript{emit: emit, grown: clock.NewBell(), rest: process.Output{Limit: maxRest}}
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
	piece = text.Clean(piece)
	if t.over || t.shown.Len()+len(piece) > maxStreamed {
		t.over = true
		_, _ = t.rest.Write([]byte(piece))
		return
	}
	t.shown.WriteString(piece)
	t.grown.Ring()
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
	if len(t.space) < maxSpace {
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
	var call toolCall
	if i := t.indexOf(change.ToolCallID); i >= 0 {
		call = t.open[i]
		t.open = slices.Delete(t.open, i, i+1)
	}
	call = call.with(change)
	if call.Status != "completed" && call.Status != "failed" {
		if len(t.open) == maxOpenCalls {
			t.open = t.open[1:]
		}
		t.open = append(t.open, call)
	} else if call.Title != "" || call.Kind != "" {
		t.list(call)
	}
}

func (t *transcript) indexOf(callID string) int {
	return slices.IndexFunc(t.open, func(c toolCall) bool { return c.ToolCallID == callID })
}

func (t *transcript) list(call toolCall) {
	if t.block == "calls" && t.listed >= listedCalls {
		t.counted.all++
		if call.Status == "failed" {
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

// sumUp writes the line for the calls that have only been counted.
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

// openCall is what is known of a call that has not ended.
func (t *transcript) openCall(id string) (call toolCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := t.indexOf(id); i >= 0 {
		call = t.open[i]
	}
	return call
}

func (t *transcript) newestCall() (call toolCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) > 0 {
		call = t.open[len(t.open)-1]
	}
	return call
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
		err = fmt.Errorf("%w\n\nIt had got this far:\n%s", err, text.Tail(reply, 1000))
	}
	return reply, err
}
