package a2a

import (
	"context"
	"slices"
	"strings"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/chat"
	"claw/internal/store"
)

// untilCancelled returns a context that ends with chat.Stopped once a task is cancelled, on whichever gateway.
func (f *Feature) untilCancelled(parent context.Context, id string) (ctx context.Context, release func()) {
	ctx, stop := context.WithCancelCause(parent)
	check := func() {
		if state, _ := store.One(f.db.Read(ctx), store.Column[string], `SELECT state FROM a2a_tasks WHERE id = $1`, id); state == cancelled {
			stop(chat.Stopped)
		}
	}
	w := f.watchers.add(id)
	check()
	go func() {
		defer w.close()
		for w.changed.Wait(ctx) {
			check()
		}
	}()
	return ctx, func() { stop(nil) }
}

// follow yields what happens to an inbound task, and returns it once it is done. The watcher must be older than t.
func (f *Feature) follow(ctx context.Context, w *watcher, t *task, done func(*task) bool, yield func(wire.Event)) (*task, error) {
	out := eventWriter{task: t.Served.TaskInfo(), yield: yield}
	for !done(t) {
		select {
		case <-ctx.Done():
			return t, context.Cause(ctx)
		case <-w.wrote:
			if t.State == running {
				out.answer(w.draft(), false)
			}
		case <-w.changed:
			now, err := loadTask(f.db.Read(ctx), t.ID)
			if err != nil {
				return t, err
			}
			out.changes(t, now)
			t = now
		}
	}
	return t, nil
}

// An eventWriter tells a peer what is new of its task.
type eventWriter struct {
	task  wire.TaskInfo
	yield func(wire.Event)
	sent  string // of the answer
}

func (out *eventWriter) changes(before, now *task) {
	moved := now.State != before.State || !now.Updated.Equal(before.Updated)
	for _, artifact := range now.Served.Artifacts {
		known := slices.ContainsFunc(before.Served.Artifacts, func(a *wire.Artifact) bool { return a.ID == artifact.ID })
		if artifact.ID == answerID && moved {
			out.answer(artifact.Parts[0].Text(), true)
			out.sent = ""
		} else if !known {
			out.artifact(artifact, false, true)
		}
	}
	if moved {
		out.yield(&wire.TaskStatusUpdateEvent{TaskID: out.task.TaskID, ContextID: out.task.ContextID, Status: now.Served.Status})
	}
}

// answer sends what the answer has gained, or all of it if it has been rewritten.
func (out *eventWriter) answer(whole string, last bool) {
	news, continues := strings.CutPrefix(whole, out.sent)
	if news != "" || last {
		out.artifact(&wire.Artifact{ID: answerID, Parts: textParts(news)}, continues && out.sent != "", last)
		out.sent = whole
	}
}

func (out *eventWriter) artifact(artifact *wire.Artifact, appended, last bool) {
	out.yield(&wire.TaskArtifactUpdateEvent{
		TaskID: out.task.TaskID, ContextID: out.task.ContextID, Artifact: artifact, Append: appended, LastChunk: last,
	})
}
