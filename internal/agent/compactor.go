package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"claw/internal/store"
)

// A compactor runs one conversation's compactions one at a time, and remembers their failures.
type compactor struct {
	busy chan struct{}

	mu       sync.Mutex
	failures int
	retrying context.CancelFunc // set while a goroutine compacts in the background
}

func (k *compactor) forgive() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.failures = 0
}

func (k *compactor) failed() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.failures
}

// do compacts, unless the log has got another mark than seen. It returns the new summary, if any.
func (k *compactor) do(ctx context.Context, a *Agent, c compaction, seen int64) (*Entry, error) {
	select {
	case k.busy <- struct{}{}:
		defer func() { <-k.busy }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	h, err := loadHistory(a.DB.Read(ctx), c.conversation)
	if err != nil || h.mark != seen {
		return nil, err
	}
	old := h.entries[:cut(h.entries, c.keep)]
	if len(old) == 0 && (h.summary == nil || !h.summary.Fallback && h.summary.measure().guess <= c.room/2) {
		return nil, nil
	}
	summary := &Entry{Kind: Summary, At: time.Now()}
	if len(old) > 0 {
		summary.Through = old[len(old)-1].ID
	} else {
		summary.Through = h.summary.Through
	}

	err = errors.New("summaries are failing")
	if !c.urgent || k.failed() == 0 { // while the retries run, nobody waits for another try
		summary.Text, err = a.summarise(ctx, c, h, summary.Through)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		k.mu.Lock()
		if k.failures++; err == nil {
			k.failures = 0
		}
		k.mu.Unlock()
	}
	if err != nil {
		slog.Warn("cannot summarise a conversation", "error", err)
		if !c.urgent {
			return nil, err
		}
		summary.Text, summary.Fallback = digest(h.summary, old, c.room/4), true
	}
	return summary, a.DB.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("log " + c.conversation); err != nil {
			return err
		}
		// /clear or /cleartool may have deleted what the summary tells.
		still, err := store.All(tx, store.Column[int64], `SELECT id FROM log WHERE id = $1`, h.last)
		if len(still) == 0 {
			return err
		}
		if now, err := readVersion(tx, c.conversation); err != nil || now.mark != h.mark {
			return err
		}
		return insert(tx, c.conversation, c.space, summary)
	})
}

// cut returns how many entries to summarise so that about keep tokens stay. It never parts
// a call from its result, and cuts between turns where it can. The newest message of the user's stays if it is last.
func cut(entries []*Entry, keep int) int {
	at, turn, kept := len(entries), -1, 0
	for i, e := range slices.Backward(entries) {
		if kept += e.measure().guess; kept > keep && (e.Kind != User || i < len(entries)-1) {
			break
		}
		if e.Kind == User {
			turn = i
		}
		if e.Kind != Tool {
			at = i
		}
	}
	if turn >= 0 {
		return turn
	}
	// A turn may be running: its last calls must stay for the results to come.
	if at > 0 && len(entries[at-1].Calls) > 0 {
		at--
	}
	return at
}

// compactors holds the compactor of each conversation that has needed one lately.
type compactors struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu  sync.Mutex
	all map[string]*compactor
}

func newCompactors() *compactors {
	ks := &compactors{all: map[string]*compactor{}}
	ks.ctx, ks.cancel = context.WithCancel(context.Background())
	return ks
}

func (ks *compactors) of(conversation string) *compactor {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if ks.all[conversation] == nil {
		ks.all[conversation] = &compactor{busy: make(chan struct{}, 1)}
	}
	return ks.all[conversation]
}

func (ks *compactors) failing(conversation string) bool {
	ks.mu.Lock()
	k := ks.all[conversation]
	ks.mu.Unlock()
	return k != nil && k.failed() > 0
}

// start compacts in the background, with a few retries, unless that is under way.
func (ks *compactors) start(a *Agent, c compaction, mark int64) {
	k := ks.of(c.conversation)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.retrying != nil {
		return
	}
	ctx, cancel := context.WithCancel(ks.ctx)
	k.retrying, c.urgent = cancel, false
	ks.running.Go(func() {
		defer ks.drop(c.conversation)
		for _, wait := range []time.Duration{0, 5 * time.Second, time.Minute, 5 * time.Minute, 25 * time.Minute, time.Hour}[min(k.failed(), 1):] {
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
			}
			if wait > 0 { // a turn may have compacted meanwhile
				summary, err := readSummary(a.DB.Read(ctx), c.conversation, func(*Entry) bool { return true })
				now, _ := readVersion(a.DB.Read(ctx), c.conversation) // a wrong mark only skips this try
				if err == nil && summary != nil && summary.ID > mark && !summary.Fallback {
					return
				}
				mark = now.mark
			}
			if _, err := k.do(ctx, a, c, mark); err == nil {
				return
			}
		}
	})
}

func (ks *compactors) drop(conversation string) {
	ks.mu.Lock()
	k := ks.all[conversation]
	delete(ks.all, conversation)
	ks.mu.Unlock()
	if k != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.retrying != nil {
			k.retrying()
		}
	}
}

func (ks *compactors) close() {
	ks.cancel()
	ks.running.Wait()
}
