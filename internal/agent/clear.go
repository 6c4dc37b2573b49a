package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"claw/internal/store"
)

// Forget deletes a conversation as part of tx.
func (a *Agent) Forget(tx *store.Tx, conversation string) error {
	if err := tx.Lock("log " + conversation); err != nil {
		return err
	}
	tx.OnCommit(func() {
		a.histories.drop(conversation)
		a.compactors.drop(conversation)
	})
	return tx.Exec(`DELETE FROM log WHERE conversation = $1`, conversation)
}

// ClearTools deletes a conversation's tool calls and results, and returns how many entries held them.
func (a *Agent) ClearTools(ctx context.Context, conversation, space string) (removed int64, err error) {
	err = a.DB.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("log " + conversation); err != nil {
			return err
		}
		if removed, err = tx.Change(`DELETE FROM log WHERE conversation = $1 AND kind = 'tool'`, conversation); err != nil {
			return err
		}
		calls, err := stripCalls(tx, conversation)
		removed += calls
		if err != nil || removed == 0 {
			return err
		}
		return insert(tx, conversation, space, &Entry{Kind: Edit, At: time.Now()})
	})
	if err != nil {
		return 0, err
	}
	return removed, a.erase(ctx, conversation, space)
}

// stripCalls leaves only what was said of each answer that called tools, and returns how many did.
func stripCalls(tx *store.Tx, conversation string) (int64, error) {
	calling, err := store.All(tx, entryFields, selectEntries+` AND kind = 'assistant' AND detail LIKE '%"calls":%'`, conversation)
	if err != nil {
		return 0, err
	}
	calling = slices.DeleteFunc(calling, func(e *Entry) bool { return len(e.Calls) == 0 })
	for _, e := range calling {
		if strings.TrimSpace(e.Text) == "" {
			err = tx.Exec(`DELETE FROM log WHERE id = $1`, e.ID)
		} else {
			err = tx.Exec(`UPDATE log SET detail = $2 WHERE id = $1`, e.ID, store.JSON(Detail{Turn: e.Turn, Origin: e.Origin}))
		}
		if err != nil {
			return 0, err
		}
	}
	return int64(len(calling)), nil
}

// Clear deletes a conversation for good: its log, the files that held what was too long for it, and the database's traces of it.
func (a *Agent) Clear(ctx context.Context, conversation, space string) (err error) {
	// Each row takes its part of the search index with it, so a long log goes in batches, and others get their turn to write.
	const batch = 100
	ctx = context.WithoutCancel(ctx) // /stop must not leave half a conversation
	a.histories.drop(conversation)
	for deleted := int64(batch); deleted == batch; {
		if deleted, err = a.DB.Exec(ctx, `DELETE FROM log WHERE id IN (SELECT id FROM log WHERE conversation = $1 ORDER BY id LIMIT $2)`, conversation, batch); err != nil {
			return err
		}
	}
	if err := a.DB.Write(ctx, func(tx *store.Tx) error { return a.Forget(tx, conversation) }); err != nil {
		return err
	}
	return a.erase(ctx, conversation, space)
}

// Discard is Forget for a conversation that is over: the files that held what was too long for it go too.
func (a *Agent) Discard(tx *store.Tx, conversation, space string) error {
	tx.OnCommit(func() { _ = a.removeOverflow(conversation, space) }) // leftovers only take room
	return a.Forget(tx, conversation)
}

func (a *Agent) erase(ctx context.Context, conversation, space string) error {
	return errors.Join(a.removeOverflow(conversation, space), a.DB.Scrub(ctx))
}
