package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/text"
)

const (
	maxParallelCalls = 16
	// Bounds on the room for one result, whatever the window.
	minResultTokens, maxResultTokens = 64, 12_000
	// maxShown is how many bytes of a call and of its result the chat is shown.
	maxShown = 1000
)

// runTools runs one step's calls side by side, and adds the entry with their results.
func (r *run) runTools(ctx context.Context, calls []model.Call) error {
	caller := r.turn.Call
	caller.ByModel = true
	invocations := make([]*action.Invocation, len(calls))
	r.harmless = r.reply.Usage.Cost == 0
	for i, call := range calls {
		invocations[i] = r.Actions.Tool(&caller, call.Name, call.Args)
		onlyReads := invocations[i].Repeatable && !invocations[i].Ordered
		r.harmless = r.harmless && onlyReads
	}
	// A call is on record before it runs.
	if err := r.commitStep(ctx); err != nil {
		return err
	}

	results, images := make([]model.Result, len(calls)), make([][][]byte, len(calls))
	room := max(minResultTokens, min(maxResultTokens, r.window/4/len(calls)))
	var running errgroup.Group // a tool's failure is a result, so it has no errors
	running.SetLimit(maxParallelCalls)
	for i, invocation := range invocations {
		invoke := func() error {
			results[i], images[i] = r.runTool(ctx, &caller, calls[i], invocation, room)
			return nil
		}
		if invocation.Ordered || len(calls) == 1 {
			_, _ = running.Wait(), invoke()
		} else {
			running.Go(invoke)
		}
	}
	_ = running.Wait()

	e := r.entry(Tool)
	e.Results = results
	for i := range images {
		for _, data := range images[i] {
			if err := e.addImage(data); err != nil {
				results[i].Text += fmt.Sprintf("\n(An image cannot be shown: %v)", err)
			}
		}
	}
	r.add(e)
	return cmp.Or(context.Cause(ctx), r.repetition.check(calls, results))
}

// runTool runs one call, and returns its result, cut to a number of tokens, and any images.
func (r *run) runTool(ctx context.Context, caller *action.Call, call model.Call, invocation *action.Invocation, room int) (model.Result, [][]byte) {
	r.turn.Emit(chat.Event{Kind: chat.ToolBegan, Tool: call.Name, CallID: call.ID, Text: text.Head(call.Args, maxShown)})
	outcome, err := invocation.Run(ctx, caller)
	said := action.ForModel(outcome)
	if err != nil && ctx.Err() != nil {
		said = "Stopped before it finished."
	} else if err != nil {
		said = "Error: " + err.Error()
	}
	said = r.shorten(caller.User, caller.Conversation, caller.Space, text.Clean(said), room)
	r.turn.Emit(chat.Event{Kind: chat.ToolEnded, Tool: call.Name, CallID: call.ID, Text: text.Head(said, maxShown), Failed: err != nil})
	picture, _ := outcome.(action.Picture)
	return model.Result{CallID: call.ID, Text: said, Failed: err != nil}, picture.Images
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
	s.times++
	if s.times >= 4 {
		return chat.Failed.Because("I stopped, because I repeated the same call to " + calls[0].Name + " four times with the same result.")
	}
	return nil
}
