package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"claw/internal/store"
)

// A compactor runs one conversation's compactions one at a time, and remembers their failures.
type compactor struct {
	busy     chan struct{}
	failures atomic.Int32 // in a row

	// Guarded by compactors.mu.
	users    int
	retrying context.CancelFunc // set while a goroutine compacts in the background
}

// do compacts, unless the log has got another mark than seen. It returns the summary that it made or waited for, if any.
func (k *compactor) do(ctx context.Context, a *Agent, c compaction, seen int64) (*Entry, error) {
	select {
	case k.busy <- struct{}{}:
		defer func() { <-k.busy }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	h, err := loadHistory(a.DB.Read(ctx), c.conversation)
	if err != nil {
		return nil, err
	} else if h.mark != seen {
		return h.summary, nil
	}
	old := h.entries[:cut(h.entries, c.keep)]
	if len(old) == 0 && (h.summary == nil || !h.summary.Fallback && h.summary.measure().guess <= c.room/2) {
		return nil, nil
	}
	summary := standIn(h.summary, old)
	summary.Request = a.shorten(c.conversation, c.space, summary.Request, c.room/4)

	err = errors.New("summaries are failing")
	if !c.urgent || c.insist || k.failures.Load() == 0 { // while the retries run, nobody waits for another try
		summary.Text, err = a.summarise(ctx, c, h, summary.Through)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if k.failures.Add(1); err == nil {
			k.failures.Store(0)
		}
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

// standIn is the summary, still without text, that follows the last one and stands for further entries.
// It keeps a request that they leave unanswered word for word, as no summary can be trusted to.
func standIn(last *Entry, entries []*Entry) *Entry {
	s := &Entry{Kind: Summary, At: time.Now()}
	if last != nil {
		s.Through, s.Turn, s.Request = last.Through, last.Turn, last.Request
	}
	for _, e := range entries {
		if s.Through = e.ID; e.Turn != s.Turn || e.Kind == Assistant && len(e.Calls) == 0 {
			s.Turn, s.Request = e.Turn, ""
		}
		if e.Kind == User && e.Turn != 0 { // a note belongs to no turn
			s.Request = strings.TrimSpace(s.Request + "\n" + e.forModel(false).Text)
		}
	}
	return s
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

// compactors holds the compactor of each conversation while it is in use.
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

// use returns a conversation's compactor, which is kept until done is called.
func (ks *compactors) use(conversation string) (k *compactor, done func()) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k = ks.all[conversation]; k == nil {
		k = &compactor{busy: make(chan struct{}, 1)}
		ks.all[conversation] = k
	}
	k.users++
	return k, func() {
		ks.mu.Lock()
		defer ks.mu.Unlock()
		if k.users--; k.users == 0 && ks.all[conversation] == k {
			delete(ks.all, conversation)
		}
	}
}

func (ks *compactors) failing(conversation string) bool {
	k, done := ks.use(conversation)
	defer done()
	return k.failures.Load() > 0
}

// now compacts for someone who waits. What has to be done without a model is made again in the background.
func (ks *compactors) now(ctx context.Context, a *Agent, c compaction, mark int64) (*Entry, error) {
	k, done := ks.use(c.conversation)
	defer done()
	c.urgent = true
	summary, err := k.do(ctx, a, c, mark)
	if err == nil && summary != nil && summary.Fallback {
		ks.start(a, c, summary.ID)
	} else if err == nil && summary != nil {
		ks.drop(c.conversation) // no retry is needed any more
	}
	return summary, err
}

// start compacts in the background, with a few retries, unless that is under way.
func (ks *compactors) start(a *Agent, c compaction, mark int64) {
	k, done := ks.use(c.conversation)
	defer done()
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k.retrying != nil {
		return
	}
	ctx, cancel := context.WithCancel(ks.ctx)
	k.users, k.retrying, c.urgent = k.users+1, cancel, false
	ks.running.Go(func() {
		defer done()
		defer func() {
			ks.mu.Lock()
			defer ks.mu.Unlock()
			k.retrying = nil
			cancel()
		}()
		for _, wait := range []time.Duration{0, 5 * time.Second, time.Minute, 5 * time.Minute, 25 * time.Minute, time.Hour}[min(k.failures.Load(), 1):] {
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

// drop ends a conversation's retries, and forgets its failures.
func (ks *compactors) drop(conversation string) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.all[conversation]; k != nil && k.retrying != nil {
		k.retrying()
	}
	delete(ks.all, conversation)
}

func (ks *compactors) close() {
	ks.cancel()
	ks.running.Wait()
}
