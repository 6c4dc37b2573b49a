package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/store"
)

// A Kind says what an Entry is.
type Kind string

// The kinds of entry. The last two are marks: they change how the entries before them are read.
const (
	User      Kind = "user"
	Assistant Kind = "assistant"
	Tool      Kind = "tool"
	Summary   Kind = "summary"
	Edit      Kind = "edit"
)

// An Entry is one row of a conversation's log.
type Entry struct {
	ID   int64
	Kind Kind
	Text string
	At   time.Time
	Detail

	message *model.Message // as the model last got it
	size    size
}

// Detail is what an entry holds besides its text. Its JSON is a stored format.
type Detail struct {
	Turn int64 `json:"turn,omitempty"`

	// Of a User entry.
	Speaker string        `json:"speaker,omitempty"` // the sender's name, in a group
	Note    string        `json:"note,omitempty"`    // passing facts, which the model reads before the text
	Short   string        `json:"short,omitempty"`   // what the model reads in place of a text too long for it
	Images  []model.Image `json:"images,omitempty"`
	Files   []chat.File   `json:"files,omitempty"` // for people; the model learns of them from Note

	// Of an Assistant entry.
	Calls     []model.Call    `json:"calls,omitempty"`
	Origin    string          `json:"origin,omitempty"`
	Reasoning json.RawMessage `json:"reasoning,omitempty"`
	Prefix    string          `json:"prefix,omitempty"` // fingerprints the system text, tools and marks that it answered
	Tokens    int             `json:"tokens,omitempty"` // of the request and the answer, as reported
	Spent     chat.Usage      `json:"spent,omitzero"`   // by its turn so far, if that goes on

	// Of a Tool entry.
	Results []model.Result `json:"results,omitempty"`

	// Of a Summary.
	Through  int64  `json:"through,omitempty"`  // the last entry that it stands for
	Fallback bool   `json:"fallback,omitempty"` // made without a model, and so to be made again
	Request  string `json:"request,omitempty"`  // what the user asked in Turn, if that had no answer yet
}

const selectEntries = `SELECT id, kind, text, detail, created_at FROM log WHERE conversation = $1`

func entryFields(e **Entry) []any {
	*e = new(Entry)
	return []any{&(*e).ID, &(*e).Kind, &(*e).Text, store.JSON(&(*e).Detail), store.Time(&(*e).At)}
}

// A version tells whether a copy of a log is current.
type version struct{ last, mark int64 }

func readVersion(r store.Reader, conversation string) (version, error) {
	return store.One(r, func(v *version) []any { return []any{&v.last, &v.mark} }, `SELECT
		COALESCE((SELECT MAX(id) FROM log WHERE conversation = $1), 0),
		COALESCE((SELECT MAX(id) FROM log WHERE conversation = $1 AND kind IN ('summary', 'edit')), 0)`, conversation)
}

// readSummary returns the newest summary that is accepted, or nil.
func readSummary(r store.Reader, conversation string, accept func(*Entry) bool) (*Entry, error) {
	var found *Entry
	done := errors.New("done")
	err := store.Each(r, func(scan func(...any) error) error {
		var e *Entry
		if err := scan(entryFields(&e)...); err != nil || e.Kind != Summary || !accept(e) {
			return err
		}
		found = e
		return done
	}, selectEntries+` AND kind IN ('summary', 'edit') ORDER BY id DESC`, conversation)
	if errors.Is(err, done) {
		err = nil
	}
	return found, err
}

// readEntries returns what was said and done after a summary, which may be nil.
func readEntries(r store.Reader, conversation string, after *Entry, through int64) ([]*Entry, error) {
	var from int64
	if after != nil {
		from = after.Through
	}
	return store.All(r, entryFields, selectEntries+` AND id > $2 AND id <= $3 AND kind NOT IN ('summary', 'edit') ORDER BY id`, conversation, from, through)
}

// insert appends an entry, and gives it its id.
func insert(tx *store.Tx, conversation, space string, e *Entry) (err error) {
	e.ID, err = store.One(tx, store.Column[int64],
		`INSERT INTO log (conversation, space, kind, text, detail, created_at) VALUES ($1, $2, $3, $4, $5, $6) RETURNING id`,
		conversation, space, string(e.Kind), e.Text, store.JSON(e.Detail), store.Time(&e.At))
	return err
}

// Transcript returns up to limit entries of a conversation, oldest first, that come before an id. Marks are left out.
func (a *Agent) Transcript(ctx context.Context, conversation string, before int64, limit int) ([]*Entry, error) {
	entries, err := store.All(a.DB.Read(ctx), entryFields,
		selectEntries+` AND id < $2 AND kind NOT IN ('summary', 'edit') ORDER BY id DESC LIMIT $3`, conversation, before, limit)
	slices.Reverse(entries)
	return entries, err
}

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
		calling, err := store.All(tx, entryFields, selectEntries+` AND kind = 'assistant' AND detail LIKE '%"calls":%'`, conversation)
		for _, e := range calling {
			switch {
			case err != nil || len(e.Calls) == 0:
				continue
			case strings.TrimSpace(e.Text) == "":
				err = tx.Exec(`DELETE FROM log WHERE id = $1`, e.ID)
			default:
				err = tx.Exec(`UPDATE log SET detail = $2 WHERE id = $1`, e.ID, store.JSON(Detail{Turn: e.Turn, Origin: e.Origin}))
			}
			removed++
		}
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

func (a *Agent) removeOverflow(conversation, space string) error {
	root, err := a.Spaces.Root(space)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(overflowFolder(conversation))
}
