package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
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

// isFallback reports whether a summary, which may be nil, was made without a model.
func (e *Entry) isFallback() bool { return e != nil && e.Fallback }

// isMark must stand in a query word for word, for the index of marks to be used.
const isMark = `kind IN ('summary', 'edit')`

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
		COALESCE((SELECT MAX(id) FROM log WHERE conversation = $1 AND `+isMark+`), 0)`, conversation)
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
	}, selectEntries+` AND `+isMark+` ORDER BY id DESC`, conversation)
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
	return store.All(r, entryFields, selectEntries+` AND id > $2 AND id <= $3 AND NOT `+isMark+` ORDER BY id`, conversation, from, through)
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
		selectEntries+` AND id < $2 AND NOT `+isMark+` ORDER BY id DESC LIMIT $3`, conversation, before, limit)
	slices.Reverse(entries)
	return entries, err
}
