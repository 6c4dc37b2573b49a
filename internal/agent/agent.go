// Package agent answers a message: it asks the model, runs the tools that the
// model calls, and repeats. All of it goes into an append-only log, from which
// every request is made.
package agent

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/store"
	"claw/internal/text"
	"claw/internal/workspace"
)

const (
	leastWindow = 8192 // tokens, assumed where no model is set up
	maxNote     = 4000 // bytes
)

// Options are what an Agent is made of.
type Options struct {
	DB           *store.DB
	Actions      *action.Registry
	Spaces       workspace.Spaces
	Models       *model.Chain
	Meter        *meter.Meter
	StepsPerTurn int
}

// An Agent runs turns. Its Answer method is the gateway's Handler.
type Agent struct {
	Options
	tools      [chat.Owner + 1]func() *prompt // made at first need, when all actions are there
	histories  *histories
	compactors *compactors
}

// New returns an agent. Close ends its work in the background.
func New(options Options) *Agent {
	a := &Agent{Options: options, histories: newHistories()}
	a.compactors = newCompactors(a)
	for rank := range a.tools {
		a.tools[rank] = sync.OnceValue(func() *prompt { return a.toolsFor(chat.Rank(rank)) })
	}
	return a
}

// Close waits for summaries in progress, having cancelled them.
func (a *Agent) Close() { a.compactors.close() }

// A run is one turn in progress.
type run struct {
	*Agent
	turn    *gateway.Turn
	history *history
	prompt  *prompt
	window  int // of the provider that answers, in tokens

	// What the next commit must store.
	unsaved   []*Entry
	unsettled func(*store.Tx) error
	harmless  bool // the last step was free and only read, so what it stores need not wait for the disk

	reply       chat.Reply
	steps       int
	compactions int
	repetition  repetition
}

// Answer runs a turn.
func (a *Agent) Answer(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
	if turn.Message.Purpose == chat.Note {
		note := &Entry{Kind: User, At: time.Now(), Detail: Detail{Note: "[" + text.Head(turn.Message.Text, maxNote) + "]"}}
		turn.AtEnd(func(tx *store.Tx) error { return insert(tx, turn.Conversation, turn.Space, note) })
		return chat.Reply{}, nil
	}
	if !turn.Resumed && ctx.Err() != nil {
		return chat.Reply{}, context.Cause(ctx)
	}
	r := &run{Agent: a, turn: turn, window: leastWindow, reply: chat.Reply{Markdown: true}}
	if p := a.Models.First(turn.Model); p != nil {
		r.window = p.Info(ctx).Window
	}
	var err error
	if r.history, err = a.histories.borrow(context.WithoutCancel(ctx), a.DB, turn.Conversation); err != nil {
		return r.reply, err
	}
	r.prompt = a.prompt(turn.User.Rank, turn.Space, turn.Instructions)

	err = r.loop(ctx)

	turn.AtEnd(func(tx *store.Tx) error {
		defer tx.OnCommit(r.close)
		return r.save(tx)
	})
	return r.reply, err
}

// loop is the agent: ask the model, run its tools, take in what the user typed meanwhile, repeat.
func (r *run) loop(ctx context.Context) error {
	if err := r.begin(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	for {
		if r.steps >= r.StepsPerTurn {
			return chat.Failed.Because(fmt.Sprintf("I stopped after %d steps, the limit for one turn ([limits].steps_per_turn). Say \"continue\" to go on.", r.steps))
		}
		answer, err := r.ask(ctx)
		if err != nil {
			return err
		}
		if len(answer.Calls) == 0 {
			if r.reply.Text == "" && !r.turn.Message.Background {
				r.say("(The model gave no answer.)")
			}
			return nil
		}
		if err := r.runTools(ctx, answer.Calls); err != nil {
			return err
		}
		joined, err := r.turn.Join(ctx)
		if err != nil {
			return err
		}
		for _, m := range joined {
			r.add(r.userEntry(m))
		}
	}
}

const interrupted = "Interrupted: Claw stopped while this call was running. It may or may not have taken effect, and it was not run again."

// begin logs the turn's message or, after a crash, picks up where the log ends.
func (r *run) begin(ctx context.Context) (err error) {
	var logged []*Entry
	if r.turn.Resumed { // from the log itself, since a summary may stand for them in the history
		if logged, err = r.Transcript(ctx, r.turn.Conversation, math.MaxInt64, 3*r.StepsPerTurn); err != nil {
			return err
		}
	}
	logged = slices.DeleteFunc(logged, func(e *Entry) bool { return e.Turn != r.turn.ID })
	if len(logged) == 0 {
		r.add(r.userEntry(r.turn.Message))
	}
	var open []model.Call
	for _, e := range logged {
		switch e.Kind {
		case Assistant:
			r.steps, open, r.reply.Usage = r.steps+1, e.Calls, e.Spent
			r.say(e.Text)
		case Tool:
			open = nil
		}
	}
	if len(open) > 0 {
		results := r.entry(Tool)
		for _, call := range open {
			results.Results = append(results.Results, model.Result{CallID: call.ID, Text: interrupted, Failed: true})
		}
		r.add(results)
	}
	return nil
}

func (r *run) entry(kind Kind) *Entry {
	return &Entry{Kind: kind, At: time.Now(), Detail: Detail{Turn: r.turn.ID}}
}

func (r *run) add(e *Entry) {
	r.history.entries, r.unsaved = append(r.history.entries, e), append(r.unsaved, e)
}

// commit stores what is unsaved, with another write if there is one.
func (r *run) commit(ctx context.Context, also func(*store.Tx) error) error {
	return r.turn.Commit(ctx, func(tx *store.Tx) error {
		if err := r.save(tx); err != nil || also == nil {
			return err
		}
		return also(tx)
	})
}

// commitStep stores a step's calls or their results.
func (r *run) commitStep(ctx context.Context) error {
	if r.harmless {
		return r.turn.CommitUnsynced(ctx, r.save)
	}
	return r.turn.Commit(ctx, r.save)
}

func (r *run) save(tx *store.Tx) error {
	for _, e := range r.unsaved {
		if err := insert(tx, r.turn.Conversation, r.turn.Space, e); err != nil {
			return err
		}
	}
	tx.OnCommit(func() {
		for _, e := range r.unsaved {
			r.history.last = e.ID
		}
		r.unsaved, r.unsettled = nil, nil
	})
	if r.unsettled == nil {
		return nil
	}
	return r.unsettled(tx)
}

// close runs once the turn is stored.
func (r *run) close() {
	r.compactSoon()
	r.histories.giveBack(r.history)
}
