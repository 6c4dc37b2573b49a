package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/text"
)

const (
	maxParallelCalls = 16
	// maxResultTokens bounds one result, however large the window.
	maxResultTokens = 12_000
)

// runTools runs one step's calls side by side, and returns the entry with their results.
func (r *run) runTools(ctx context.Context, calls []model.Call) *Entry {
	caller := r.turn.Call
	caller.ByModel = true
	outcomes := make([]any, len(calls))
	e := r.entry(Tool)
	e.Results = make([]model.Result, len(calls))
	room := max(64, min(maxResultTokens, r.window/4/len(calls)))

	var running errgroup.Group
	running.SetLimit(maxParallelCalls)
	for i, call := range calls {
		invocation := r.Actions.Tool(&caller, call.Name, call.Args)
		invoke := func() error {
			r.turn.Emit(chat.Event{Kind: chat.ToolBegan, Tool: call.Name, CallID: call.ID, Text: text.Head(call.Args, 1000)})
			outcome, err := invocation.Run(ctx, &caller)
			said := action.ForModel(outcome)
			if err != nil && ctx.Err() != nil {
				said = "Stopped before it finished."
			} else if err != nil {
				said = "Error: " + err.Error()
			}
			said = r.shorten(caller.Conversation, caller.Space, text.Clean(said), room)
			outcomes[i], e.Results[i] = outcome, model.Result{CallID: call.ID, Text: said, Failed: err != nil}
			r.turn.Emit(chat.Event{Kind: chat.ToolEnded, Tool: call.Name, CallID: call.ID, Text: text.Head(said, 1000), Failed: err != nil})
			return nil
		}
		if invocation.Ordered || len(calls) == 1 {
			_, _ = running.Wait(), invoke()
		} else {
			running.Go(invoke)
		}
	}
	_ = running.Wait() // a tool's failure is a result

	for i, outcome := range outcomes {
		picture, _ := outcome.(action.Picture)
		for _, data := range picture.Images {
			if err := e.addImage(data); err != nil {
				e.Results[i].Text += fmt.Sprintf("\n(An image cannot be shown: %v)", err)
			}
		}
	}
	return e
}

// shorten keeps the head and tail of a text that passes a number of tokens, and puts all of it into a workspace file.
func (a *Agent) shorten(conversation, space, whole string, tokens int) string {
	if len(whole) <= tokens {
		return whole
	}
	guess := sizeOf(whole).guess
	if guess <= tokens {
		return whole
	}
	path := overflowFolder(conversation) + "/" + fingerprint(whole) + ".txt"
	where := "All of it is in " + path + ", to be read in parts."
	if err := a.Spaces.Write(space, path, strings.NewReader(whole)); err != nil {
		where = "It could not be saved: " + err.Error()
	}
	keep := len(whole) / 4 * 3 * tokens / guess
	return headAndTail(whole, keep, fmt.Sprintf("[Cut: %d of %d bytes are left out. %s]", len(whole)-keep, len(whole), where))
}

// overflowFolder holds a conversation's texts that were too long for its log.
func overflowFolder(conversation string) string { return "overflow/" + fingerprint(conversation) }

func headAndTail(s string, keep int, gap string) string {
	if len(s) <= keep {
		return s
	}
	return strings.ToValidUTF8(s[:keep*2/3]+"\n"+gap+"\n"+s[len(s)-keep/3:], "")
}

// repetition notices a model that keeps making the same calls and getting the same results.
type repetition struct {
	calls   []model.Call
	results []model.Result
	times   int
}

func (s *repetition) check(calls []model.Call, results []model.Result) error {
	same := slices.EqualFunc(calls, s.calls, func(a, b model.Call) bool { return a.Name == b.Name && a.Args == b.Args }) &&
		slices.EqualFunc(results, s.results, func(a, b model.Result) bool { return a.Text == b.Text })
	if !same {
		*s = repetition{calls: calls, results: results}
	}
	if s.times++; s.times >= 4 {
		return chat.Failed.Because("I stopped, because I repeated the same call to " + calls[0].Name + " four times with the same result.")
	}
	return nil
}
