package a2a

import (
	"context"
	"strings"
	"sync"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/chat"
	"claw/internal/store"
)

// An audience is those who wait on tasks at this gateway. The zero value is ready.
type audience struct {
	mu       sync.Mutex
	watchers map[string]map[*watcher]bool // by task
}

// A watcher is told that there is news, and fetches it when it is ready to, so a slow one holds up nothing and misses nothing.
type watcher struct {
	changed, wrote chan struct{}
	close          func()
	// draft is the answer so far, if the watcher has been there since the turn began. It is guarded by audience.mu.
	draft *strings.Builder
}

func (a *audience) watch(id string) *watcher {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := &watcher{changed: make(chan struct{}, 1), wrote: make(chan struct{}, 1)}
	w.close = func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if delete(a.watchers[id], w); len(a.watchers[id]) == 0 {
			delete(a.watchers, id)
		}
	}
	if a.watchers == nil {
		a.watchers = map[string]map[*watcher]bool{}
	}
	if a.watchers[id] == nil {
		a.watchers[id] = map[*watcher]bool{}
	}
	a.watchers[id][w] = true
	return w
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (a *audience) notify(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for w := range a.watchers[id] {
		signal(w.changed)
	}
}

func (a *audience) notifyAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, watchers := range a.watchers {
		for w := range watchers {
			signal(w.changed)
		}
	}
}

// Watch implements gateway.Watcher.
func (a *audience) Watch(id string, e chat.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for w := range a.watchers[id] {
		if e.Kind == chat.Began || e.Kind == chat.Rewound {
			w.draft = new(strings.Builder)
		}
		if w.draft != nil && (e.Kind == chat.Wrote || e.Kind == chat.Rewound) {
			w.draft.WriteString(e.Text)
			signal(w.wrote)
		}
	}
}

// draft is the answer so far, without what may be the start of askMark.
func (a *audience) draft(w *watcher) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	draft := strings.TrimSpace(w.draft.String())
	for size := len(askMark); size > 0; size-- {
		if before, ok := strings.CutSuffix(draft, askMark[:size]); ok {
			return strings.TrimSpace(before)
		}
	}
	return draft
}

// untilCancelled returns a context that ends with chat.Stopped once a task is cancelled, on whichever gateway.
func (f *Feature) untilCancelled(parent context.Context, id string) (ctx context.Context, release func()) {
	ctx, stop := context.WithCancelCause(parent)
	check := func() {
		if state, _ := store.One(f.db.Read(ctx), store.Column[string], `SELECT state FROM a2a_tasks WHERE id = $1`, id); state == cancelled {
			stop(chat.Stopped)
		}
	}
	w := f.watch(id)
	check()
	go func() {
		defer w.close()
		for {
			select {
			case <-w.changed:
				check()
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { stop(nil) }
}

// follow yields what happens to an inbound task from a reading of it on, and returns it once it is done.
func (f *Feature) follow(ctx context.Context, w *watcher, t *task, done func(*task) bool, yield func(wire.Event)) (*task, error) {
	sent := "" // of the answer
	say := func(answer string, last bool) {
		rest, goesOn := strings.CutPrefix(answer, sent)
		if !goesOn {
			rest = answer
		}
		if rest != "" || last {
			yield(&wire.TaskArtifactUpdateEvent{
				TaskID: t.Served.ID, ContextID: t.ContextID, Append: goesOn && sent != "", LastChunk: last,
				Artifact: &wire.Artifact{ID: answerID, Parts: textParts(rest)},
			})
			sent = answer
		}
	}
	for !done(t) {
		select {
		case <-ctx.Done():
			return t, context.Cause(ctx)
		case <-w.wrote:
			if t.State == running {
				say(f.draft(w), false)
			}
		case <-w.changed:
			now, err := loadTask(f.db.Read(ctx), t.ID)
			if err != nil {
				return t, err
			}
			known := map[wire.ArtifactID]bool{}
			for _, artifact := range t.Served.Artifacts {
				known[artifact.ID] = true
			}
			moved := now.State != t.State || !now.Updated.Equal(t.Updated)
			for _, artifact := range now.Served.Artifacts {
				if artifact.ID == answerID && moved {
					say(artifact.Parts[0].Text(), true)
					sent = ""
				} else if !known[artifact.ID] {
					yield(&wire.TaskArtifactUpdateEvent{TaskID: t.Served.ID, ContextID: t.ContextID, Artifact: artifact, LastChunk: true})
				}
			}
			if t = now; moved {
				yield(&wire.TaskStatusUpdateEvent{TaskID: t.Served.ID, ContextID: t.ContextID, Status: t.Served.Status})
			}
		}
	}
	return t, nil
}
