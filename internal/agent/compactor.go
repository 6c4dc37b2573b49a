package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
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
	redo := h.summary != nil && (h.summary.Fallback || h.summary.measure().guess > c.room/2)
	if len(old) == 0 && !redo {
		return nil, nil
	}
	summary := standIn(h.summary, old)
	summary.Request = a.shorten(c.bill.User, c.conversation, c.space, summary.Request, c.room/4)
	if summary.Text, err = k.summarise(ctx, a, c, h, summary.Through); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		slog.Warn("cannot summarise a conversation", "error", err)
		if !c.urgent {
			return nil, err
		}
		summary.Text, summary.Fallback = digest(h.summary, old, c.room/4), true
	}
	return summary, a.DB.Write(ctx, func(tx *store.Tx) error { return insertSummary(tx, c, h.version, summary) })
}

// summarise asks a model, and counts its failures. While the retries run, nobody waits for another try.
func (k *compactor) summarise(ctx context.Context, a *Agent, c compaction, h *history, through int64) (string, error) {
	if c.urgent && !c.insist && k.failures.Load() > 0 {
		return "", errors.New("summaries are failing")
	}
	notes, err := a.summarise(ctx, c, h, through)
	if err == nil {
		k.failures.Store(0)
	} else if ctx.Err() == nil {
		k.failures.Add(1)
	}
	return notes, err
}

// insertSummary appends the summary of a version of the log, unless /clear or /cleartool has since deleted what it tells.
func insertSummary(tx *store.Tx, c compaction, of version, summary *Entry) error {
	if err := tx.Lock("log " + c.conversation); err != nil {
		return err
	}
	still, err := store.All(tx, store.Column[int64], `SELECT id FROM log WHERE id = $1`, of.last)
	if len(still) == 0 {
		return err
	}
	if now, err := readVersion(tx, c.conversation); err != nil || now.mark != of.mark {
		return err
	}
	return insert(tx, c.conversation, c.space, summary)
}

// standIn is the summary, still without text, that follows the last one and stands for further entries.
// It keeps a request that they leave unanswered word for word, as no summary can be trusted to.
func standIn(last *Entry, entries []*Entry) *Entry {
	s := &Entry{Kind: Summary, At: time.Now()}
	if last != nil {
		s.Through, s.Turn, s.Request = last.Through, last.Turn, last.Request
	}
	for _, e := range entries {
		s.Through = e.ID
		if answered := e.Kind == Assistant && len(e.Calls) == 0; answered || e.Turn != s.Turn {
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
		kept += e.measure().guess
		if newest := e.Kind == User && i == len(entries)-1; kept > keep && !newest {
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
