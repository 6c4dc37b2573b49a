package memory

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"claw/internal/store"
)

// batchSize is how many chunks one transaction adds or removes, so that no turn waits long for the writer.
const batchSize = 100

// Traits are what ranking needs to know of a chunk's text.
const (
	asks  = 1 << iota // it is a message with a question
	dated             // it says when something happened
)

// A draft is a chunk that is ready to be stored.
type draft struct {
	Entry  int64  `json:"entry"`
	File   int64  `json:"file"`
	Kind   Kind   `json:"kind"`
	Source string `json:"source"`
	Digest string `json:"digest"`
	Label  string `json:"label"`
	Traits int    `json:"traits"`
	At     int64  `json:"at"`
	Text   string `json:"text"`
	Tokens string `json:"tokens"`
}

func (c Chunk) digest() string { return digest(c.Label + "\n" + c.Text) }

// draft prepares a chunk of a message, or of the file with an id.
func (c Chunk) draft(space string, file int64) draft {
	d := draft{Entry: c.Entry, File: file, Kind: c.Kind, Source: c.Source, Digest: c.digest(), Label: c.Label, At: c.At.UnixMilli(), Text: c.Text}
	said := words(c.Text)
	if slices.ContainsFunc(said, tellsTime) {
		d.Traits |= dated
	}
	if c.Entry == 0 { // a message's label is in its text already
		said = append(words(c.Label), said...)
	} else if strings.ContainsAny(c.Text, "?？") {
		d.Traits |= asks
	}
	d.Tokens = tokens(space, terms(said))
	return d
}

// add stores chunks, but none that is there already or whose origin has gone meanwhile.
// They go in one statement, since SQLite writes out its full-text index after each.
func (m *Memory) add(ctx context.Context, space string, drafts []draft) error {
	if len(drafts) == 0 {
		return nil
	}
	defer m.Changed(space)
	elements := `jsonb_each($2)`
	if m.DB.Postgres() {
		elements = `jsonb_array_elements($2::text::jsonb)`
	}
	encoded, err := json.Marshal(drafts) // before the transaction, which holds up other writes
	if err != nil {
		return err
	}
	return m.DB.WriteUnsynced(ctx, locked(space, func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO memory_chunks (space, entry, file, kind, source, digest, label, traits, at, size, text, tokens)
			SELECT $1, entry, file, d->>'kind', d->>'source', d->>'digest', d->>'label',
				CAST(d->>'traits' AS BIGINT), CAST(d->>'at' AS BIGINT), octet_length(d->>'text'), d->>'text', d->>'tokens'
			FROM (SELECT value AS d,
				(SELECT id FROM log WHERE id = CAST(value->>'entry' AS BIGINT) AND NOT EXISTS (SELECT 1 FROM memory_forgotten WHERE entry = log.id)) AS entry,
				(SELECT id FROM memory_files WHERE id = CAST(value->>'file' AS BIGINT)) AS file
				FROM `+elements+`) AS drafts
			WHERE COALESCE(entry, file) IS NOT NULL ON CONFLICT DO NOTHING`, space, string(encoded))
	}))
}

// locked is for each change to a space's index. It makes the ids commit in order, which catalogs rely on.
// Chunks and vectors need not wait for the disk, as they are made again if a power cut loses them.
func locked(space string, fn func(*store.Tx) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if err := tx.Lock("memory " + space); err != nil {
			return err
		}
		return fn(tx)
	}
}

// indexLog adds the messages that have come since the last time. Deleted ones take their chunks with them.
func (m *Memory) indexLog(ctx context.Context, c *catalog) error {
	r := m.DB.Read(ctx)
	after, err := m.logPosition(r, c)
	if err != nil {
		return err
	}
	newest, err := store.One(r, store.Column[int64], `SELECT COALESCE(MAX(id), 0) FROM log`)
	if err != nil {
		return err
	}
	for after < newest {
		var drafts []draft
		if drafts, after, err = readMessages(r, c.space, after, newest); err != nil {
			return err
		}
		if err := m.add(ctx, c.space, drafts); err != nil {
			return err
		}
	}
	c.logged = newest
	return nil
}

// logPosition is an id of the log up to which the space is indexed.
func (m *Memory) logPosition(r store.Reader, c *catalog) (after int64, err error) {
	after = c.logged
	if after == 0 {
		after, err = store.One(r, store.Column[int64], `SELECT COALESCE(
			(SELECT entry FROM memory_chunks WHERE space = $1 AND entry IS NOT NULL ORDER BY id DESC LIMIT 1), 0)`, c.space)
	}
	if err != nil || !m.DB.Postgres() {
		return after, err
	}
	// There a row can commit after one with a higher id, so the space's newest are looked at again.
	return store.One(r, store.Column[int64], `SELECT COALESCE(
		(SELECT id FROM log WHERE space = $1 AND id <= $2 ORDER BY id DESC LIMIT 1 OFFSET 200), 0)`, c.space, after)
}

// readMessages drafts about a batch of whole messages, and says how far it got.
func readMessages(r store.Reader, space string, after, newest int64) (drafts []draft, reached int64, err error) {
	full := errors.New("full")
	rows := 0
	err = store.Each(r, func(scan func(...any) error) error {
		var message Chunk
		var detail struct{ Speaker string }
		if err := scan(&message.Entry, &message.Source, &message.Kind, &message.Text, store.JSON(&detail), store.Time(&message.At)); err != nil {
			return err
		}
		drafts = append(drafts, draftMessage(space, message, detail.Speaker)...)
		reached = message.Entry
		rows++
		if rows == batchSize || len(drafts) >= batchSize {
			return full
		}
		return nil
	}, `SELECT id, conversation, kind, text, CASE WHEN detail LIKE '%"speaker":%' THEN detail ELSE '{}' END, created_at FROM log
		WHERE id > $2 AND id <= $3 AND space = $1 AND kind IN ('user', 'assistant') AND text <> ''
		AND NOT EXISTS (SELECT 1 FROM memory_chunks WHERE entry = log.id) ORDER BY id LIMIT $4`, space, after, newest, batchSize)
	if errors.Is(err, full) {
		return drafts, reached, nil
	}
	return drafts, newest, err
}

func draftMessage(space string, message Chunk, speaker string) (drafts []draft) {
	if speaker != "" {
		message.Text, message.Label = speaker+": "+message.Text, speaker
	} else if message.Kind == User {
		message.Label = speakerOf(message.Text)
	}
	for _, passage := range passages(message.Text) {
		message.Text = passage
		drafts = append(drafts, message.draft(space, 0))
	}
	return drafts
}
