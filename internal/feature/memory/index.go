package memory

import (
	"context"
	"database/sql"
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
	Chunk
	file           int64
	digest, tokens string
	traits         int
}

func (c Chunk) digest() string { return digest(c.Label + "\n" + c.Text) }

// draft prepares a chunk to be found by the words of text.
func (c Chunk) draft(space string, file int64, text string) draft {
	d := draft{Chunk: c, file: file, digest: c.digest(), tokens: tokens(space, terms(text))}
	if c.Entry != 0 && strings.ContainsAny(c.Text, "?？") {
		d.traits |= asks
	}
	if slices.ContainsFunc(words(c.Text), tellsTime) {
		d.traits |= dated
	}
	return d
}

// add stores chunks, but none that is there already or whose origin has gone meanwhile.
func (m *Memory) add(ctx context.Context, space string, drafts []draft) error {
	if len(drafts) == 0 {
		return nil
	}
	defer m.Changed(space)
	return m.write(ctx, space, func(tx *store.Tx) error {
		for _, d := range drafts {
			err := tx.Exec(`INSERT INTO memory_chunks (space, kind, source, entry, file, digest, label, traits, size, at, text, tokens)
				SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12
				WHERE EXISTS (SELECT 1 FROM memory_files WHERE id = $5)
				   OR EXISTS (SELECT 1 FROM log WHERE id = $4) AND NOT EXISTS (SELECT 1 FROM memory_forgotten WHERE entry = $4)
				ON CONFLICT DO NOTHING`,
				space, string(d.Kind), d.Source, optional(d.Entry), optional(d.file), d.digest, d.Label, d.traits, len(d.Text), store.Time(&d.At), d.Text, d.tokens)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func optional(id int64) sql.Null[int64] { return sql.Null[int64]{V: id, Valid: id != 0} }

// write changes a space's index. Its lock makes the space's ids commit in order, which catalogs rely on.
func (m *Memory) write(ctx context.Context, space string, fn func(*store.Tx) error) error {
	return m.DB.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("memory " + space); err != nil {
			return err
		}
		return fn(tx)
	})
}

// indexLog adds the messages that have come since the last time. Deleted ones take their chunks with them.
func (m *Memory) indexLog(ctx context.Context, c *catalog) error {
	r := m.DB.Read(ctx)
	after, err := m.logPosition(r, c)
	if err != nil {
		return err
	}
	newest, err := store.One(r, store.Column[int64], `SELECT COALESCE(MAX(id), 0) FROM log`)
	for err == nil && after < newest {
		var drafts []draft
		if drafts, after, err = readMessages(r, c.space, after, newest); err == nil {
			err = m.add(ctx, c.space, drafts)
		}
	}
	if err == nil {
		c.logged = newest
	}
	return err
}

// logPosition is an id of the log up to which the space is indexed.
func (m *Memory) logPosition(r store.Reader, c *catalog) (after int64, err error) {
	if after = c.logged; after == 0 {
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
		drafts, reached = append(drafts, draftMessage(space, message, detail.Speaker)...), message.Entry
		if rows++; rows == batchSize || len(drafts) >= batchSize {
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
		drafts = append(drafts, message.draft(space, 0, passage))
	}
	return drafts
}
