package a2a

import (
	"strings"
	"sync"

	"claw/internal/chat"
	"claw/internal/clock"
)

// watchers are those who wait on tasks at this gateway. The zero value is ready.
type watchers struct {
	mu     sync.Mutex
	byTask map[string]map[*watcher]bool
}

// A watcher is told that there is news, and fetches it when it is ready to, so a slow one holds up nothing and misses nothing.
type watcher struct {
	all            *watchers
	taskID         string
	changed, wrote clock.Bell
	// written is the answer so far, if the watcher has been there since the turn began. It is guarded by all.mu.
	written *strings.Builder
}

func (all *watchers) add(taskID string) *watcher {
	w := &watcher{all: all, taskID: taskID, changed: clock.NewBell(), wrote: clock.NewBell()}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTask == nil {
		all.byTask = map[string]map[*watcher]bool{}
	}
	if all.byTask[taskID] == nil {
		all.byTask[taskID] = map[*watcher]bool{}
	}
	all.byTask[taskID][w] = true
	return w
}

func (w *watcher) close() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	delete(w.all.byTask[w.taskID], w)
	if len(w.all.byTask[w.taskID]) == 0 {
		delete(w.all.byTask, w.taskID)
	}
}

func (all *watchers) notify(taskID string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w := range all.byTask[taskID] {
		w.changed.Ring()
	}
}

func (all *watchers) notifyAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, ofTask := range all.byTask {
		for w := range ofTask {
			w.changed.Ring()
		}
	}
}

// progress takes an event of a task's turn.
func (all *watchers) progress(taskID string, e chat.Event) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w := range all.byTask[taskID] {
		if e.Kind == chat.Began || e.Kind == chat.Rewound {
			w.written = new(strings.Builder)
		}
		if w.written != nil && (e.Kind == chat.Wrote || e.Kind == chat.Rewound) {
			w.written.WriteString(e.Text)
			w.wrote.Ring()
		}
	}
}

// draft is the answer so far, without what may be the start of askMark.
func (w *watcher) draft() string {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	draft := strings.TrimSpace(w.written.String())
	for size := len(askMark); size > 0; size-- {
		if before, ok := strings.CutSuffix(draft, askMark[:size]); ok {
			return strings.TrimSpace(before)
		}
	}
	return draft
}
