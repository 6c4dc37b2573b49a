package a2a

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	channelName              = "a2a"
	purpose     chat.Purpose = "a2a"

	// answerID names the artifact that holds the agent's words.
	answerID wire.ArtifactID = "answer"
	// askMark at the end of an answer makes it a question.
	askMark      = "[INPUT_REQUIRED]"
	instructions = "This is a task from another AI agent, not from your owner. Your reply is the task's result. " +
		"Only if you cannot go on without an answer from that agent, ask your question and end the reply with " + askMark + "."
)

// channel is the gateway's way to inbound tasks: each is a chat, and its replies go into its row.
type channel struct{ *Feature }

func (channel) Name() string      { return channelName }
func (channel) Holds(string) bool { return true }

func (c channel) Watch(taskID string, e chat.Event) { c.watchers.progress(taskID, e) }

func (channel) Run(ctx context.Context, in gateway.Inbox) error {
	in.Ready()
	<-ctx.Done()
	return nil
}

// Send gets the replies that went to the outbox because A2A was off when their turns ended.
func (c channel) Send(ctx context.Context, reply chat.Reply) error {
	return c.db.Write(ctx, func(tx *store.Tx) error { return c.Keep(tx, reply) })
}

// Keep adds a file to a running task, or ends the task with its turn's reply.
func (c channel) Keep(tx *store.Tx, reply chat.Reply) error {
	if reply.File == nil && len(reply.Answers) == 0 {
		return nil
	}
	t, err := lockTask(tx, reply.To.Chat)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case t.State != running:
		return nil
	case reply.File != nil:
		return c.attach(tx, t, reply)
	case reply.Failure == "":
		return c.answer(tx, t, reply.Text)
	case reply.Failure == chat.Stopped:
		return c.setState(tx, t, wire.TaskStateCanceled, "")
	case reply.Failure == chat.OverSpent, reply.Failure == chat.Denied:
		return c.setState(tx, t, wire.TaskStateRejected, reply.Text)
	}
	return c.setState(tx, t, wire.TaskStateFailed, reply.Text)
}

func (c channel) answer(tx *store.Tx, t *task, words string) error {
	answer, asks := strings.CutSuffix(strings.TrimSpace(words), askMark)
	if answer = strings.TrimSpace(answer); answer != "" {
		t.Served.Artifacts = slices.Insert(t.Served.Artifacts, 0, &wire.Artifact{ID: answerID, Parts: textParts(answer)})
	}
	if asks {
		return c.setState(tx, t, wire.TaskStateInputRequired, answer)
	}
	return c.setState(tx, t, wire.TaskStateCompleted, "")
}

func (f *Feature) attach(tx *store.Tx, t *task, reply chat.Reply) error {
	part, err := f.filePart(reply.File.Space, reply.File.Path)
	if err != nil {
		return err
	}
	t.Served.Artifacts = append(t.Served.Artifacts, &wire.Artifact{
		ID: wire.NewArtifactID(), Name: part.Filename, Description: reply.Text, Parts: wire.ContentParts{part},
	})
	_, files := resultOf(t.Served.Artifacts)
	if err := checkFiles(files); err != nil {
		return err
	}
	return f.publish(tx, t)
}

// setState gives an inbound task a new state, with the agent's question or the reason for a failure.
func (f *Feature) setState(tx *store.Tx, t *task, state wire.TaskState, words string) error {
	t.State, t.Updated = stateOf(state), time.UnixMilli(store.Now())
	t.Served.Status = wire.TaskStatus{State: state, Timestamp: new(t.Updated)}
	if words != "" {
		t.Served.Status.Message = wire.NewMessageForTask(wire.MessageRoleAgent, t.Served, textParts(words)...)
	}
	if t.State == failed {
		t.Error = text.Line(words, maxError)
	}
	return f.publish(tx, t)
}

func (f *Feature) publish(tx *store.Tx, t *task) error {
	tx.OnCommit(func() { f.changed.Publish(t.ID) })
	return t.save(tx)
}

// cancelInbound ends a task. Its turn hears of that, and stops.
func (f *Feature) cancelInbound(tx *store.Tx, id string) (*task, error) {
	t, err := lockTask(tx, id)
	if err != nil {
		return nil, err
	} else if t.ended() {
		return nil, wire.NewError(wire.ErrTaskNotCancelable, fmt.Sprintf("the task has already ended: it is %s", t.State))
	}
	return t, f.setState(tx, t, wire.TaskStateCanceled, "")
}

// cancelOwned cancels a task that a peer has submitted.
func (f *Feature) cancelOwned(ctx context.Context, by peer, id wire.TaskID) (t *task, err error) {
	err = f.db.Write(ctx, func(tx *store.Tx) (err error) {
		if t, err = ownedTask(tx, by, id); err == nil {
			t, err = f.cancelInbound(tx, t.ID)
		}
		return err
	})
	return t, err
}

// middleware tells the agent who is asking, and ends a turn whose task is cancelled.
// Gateway.Stop would end the other tasks of the same context too.
func (f *Feature) middleware(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		if turn.Message.Purpose != purpose {
			return next(ctx, turn)
		}
		turn.Instructions = append(turn.Instructions, instructions)
		ctx, release := f.untilCancelled(ctx, turn.Message.From.Chat)
		defer release()
		return next(ctx, turn)
	}
}
