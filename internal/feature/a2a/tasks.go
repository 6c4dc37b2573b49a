package a2a

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/store"
	"claw/internal/text"
)

// Who submitted a task.
const (
	inbound  = "inbound"
	outbound = "outbound"
)

// A task's state, as people and the model see it.
const (
	submitted     = "submitted"
	running       = "running"
	inputRequired = "input-required"
	interrupted   = "interrupted" // the peer was lost before the end
	completed     = "completed"
	failed        = "failed"
	cancelled     = "cancelled"
)

func stateOf(s wire.TaskState) string {
	switch s {
	case wire.TaskStateSubmitted:
		return submitted
	case wire.TaskStateInputRequired, wire.TaskStateAuthRequired:
		return inputRequired
	case wire.TaskStateCompleted:
		return completed
	case wire.TaskStateFailed, wire.TaskStateRejected:
		return failed
	case wire.TaskStateCanceled:
		return cancelled
	}
	return running
}

// A task is a row of a2a_tasks.
type task struct {
	ID, Direction, PeerID, UserID, ContextID, State, Error string
	Updated                                                time.Time
	detail
}

type detail struct {
	// Served is an inbound task as its peer gets it.
	Served *wire.Task `json:"served,omitempty"`

	// The rest is an outbound task's.

	RemoteID wire.TaskID `json:"remoteId,omitempty"`
	// Origin stands for the command that made the task, which finds it again after a crash.
	Origin string `json:"origin,omitempty"`
	// Unsent is the last message, until the peer is known to have it.
	Unsent *wire.Message `json:"unsent,omitempty"`
	// Question is the id of the message with which the peer last asked for input.
	Question string   `json:"question,omitempty"`
	Content  string   `json:"content,omitempty"`
	Files    []string `json:"files,omitempty"` // in the submitter's workspace
}

func (t *task) ended() bool { return t.State == completed || t.State == failed || t.State == cancelled }

// settled says that nothing more will happen unless the submitter speaks.
func (t *task) settled() bool { return t.ended() || t.State == inputRequired }

// size is the bytes of an inbound task's text and files.
func (t *task) size() int {
	words, files := resultOf(t.Served.Artifacts)
	size := len(words) + sizeOf(files)
	for _, m := range t.Served.History {
		size += len(wordsOf(m))
	}
	return size
}

// conversation is where an inbound task is answered. A peer chooses context ids, so its own id comes first.
func (t *task) conversation() string { return channelName + ":" + t.PeerID + ":" + t.ContextID }

// folder holds the files that came with a task, or from it.
func (t *task) folder() string { return filesFolder + "/" + t.ID }

const taskColumns = `id, direction, peer_id, user_id, context_id, state, error, updated_at`

func summaryFields(t *task) []any {
	return []any{&t.ID, &t.Direction, &t.PeerID, &t.UserID, &t.ContextID, &t.State, &t.Error, store.Time(&t.Updated)}
}

func loadTask(r store.Reader, id string) (*task, error) {
	t, err := store.One(r, func(t *task) []any { return append(summaryFields(t), store.JSON(&t.detail)) },
		`SELECT `+taskColumns+`, detail FROM a2a_tasks WHERE id = $1`, text.Clean(id))
	return &t, err
}

// findTask returns a task that is with a peer, in either direction.
func findTask(r store.Reader, p peer, id string) (*task, error) {
	t, err := loadTask(r, strings.TrimSpace(id))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if t.PeerID != p.ID {
		return nil, fmt.Errorf("unknown task %q; /a2a tasks peer %s lists those that are kept", text.Line(id, 60), p.Alias)
	}
	return t, nil
}

// ownedTask returns a task that a peer has submitted. Any other is not found.
func ownedTask(r store.Reader, by peer, id wire.TaskID) (*task, error) {
	t, err := loadTask(r, string(id))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if t.PeerID != by.ID || t.Direction != inbound {
		return nil, wire.ErrTaskNotFound
	}
	return t, nil
}

// newestTasks lists tasks without their details.
func newestTasks(r store.Reader, where *store.Where, limit int) ([]task, error) {
	query := `SELECT ` + taskColumns + ` FROM a2a_tasks` + where.String() + ` ORDER BY updated_at DESC, id DESC LIMIT ` + where.Arg(limit)
	return store.All(r, summaryFields, query, where.Args...)
}

func taskLock(id string) string { return "a2a task " + text.Clean(id) }

// lockTask is loadTask for a transaction that will change the task.
func lockTask(tx *store.Tx, id string) (*task, error) {
	if err := tx.Lock(taskLock(id)); err != nil {
		return nil, err
	}
	return loadTask(tx, id)
}

func (t *task) save(tx *store.Tx) error {
	return tx.Exec(`INSERT INTO a2a_tasks (`+taskColumns+`, detail) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (id) DO UPDATE SET context_id = $5, state = $6, error = $7, updated_at = $8, detail = $9`,
		t.ID, t.Direction, t.PeerID, t.UserID, t.ContextID, t.State, t.Error, store.Time(&t.Updated), store.JSON(t.detail))
}

// insert stores a new outbound task, unless an earlier one has its origin. Its id is a time
// to the nanosecond, or the next that is free, as not every clock ticks that often.
func (t *task) insert(tx *store.Tx, at time.Time) (earlier *task, err error) {
	for ; ; at = at.Add(time.Nanosecond) {
		t.ID = fmt.Sprintf("remote-%s%09d", at.UTC().Format("20060102T150405"), at.Nanosecond())
		switch taken, err := lockTask(tx, t.ID); {
		case errors.Is(err, store.ErrNotFound):
			return nil, t.save(tx)
		case err != nil:
			return nil, err
		case t.Origin != "" && taken.Origin == t.Origin:
			return taken, nil
		}
	}
}

// prune deletes the tasks that have not changed since a time. An inbound one takes
// its files along, and its conversation if it is the last there.
func (f *Feature) prune(ctx context.Context, before time.Time) error {
	var gone []task
	err := f.db.Write(ctx, func(tx *store.Tx) (err error) {
		gone, err = store.All(tx, summaryFields, `DELETE FROM a2a_tasks WHERE updated_at < $1 AND NOT (direction = $2 AND state = $3)
			RETURNING `+taskColumns, store.Time(&before), inbound, running)
		if err != nil {
			return err
		}
		gone = slices.DeleteFunc(gone, func(t task) bool { return t.Direction != inbound })
		return f.forgetConversations(tx, gone)
	})
	if err != nil {
		return err
	}
	for _, t := range gone {
		err = errors.Join(err, f.removeFiles(t.UserID, t.folder()))
	}
	return err
}

// forgetConversations deletes those of the tasks' conversations that no task has any more.
func (f *Feature) forgetConversations(tx *store.Tx, gone []task) error {
	if len(gone) == 0 {
		return nil
	}
	kept, err := store.All(tx, summaryFields, `SELECT `+taskColumns+` FROM a2a_tasks WHERE direction = $1`, inbound)
	if err != nil {
		return err
	}
	unused := map[string]bool{}
	for _, t := range gone {
		unused[t.conversation()] = true
	}
	for _, t := range kept {
		delete(unused, t.conversation())
	}
	for conversation := range unused {
		if err := f.Forget(tx, conversation); err != nil {
			return err
		}
	}
	return nil
}
