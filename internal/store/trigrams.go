package store

import (
	"context"
	"strings"
)

// PurgeTrigrams rids the indexes of what has been deleted, which until then is only marked.
// FTS5 can do that at each deletion, but removing many rows would then hold up every other write.
func (db *DB) PurgeTrigrams(tx *Tx) error {
	if db.Postgres() {
		return nil
	}
	return tx.Exec(`INSERT INTO file_trigrams (file_trigrams) VALUES ('optimize'); INSERT INTO public_trigrams (public_trigrams) VALUES ('optimize')`)
}

// Narrow spares a search with Where.Contains the reading of every row, where the piece is rare. It never changes the result.
// index is one of SQLite's tables of trigrams, and key the column whose values are its rowids.
func (db *DB) Narrow(ctx context.Context, w *Where, index, key, piece string) error {
	// With more rows than this to choose from, a plain walk soon fills its page.
	const rare, maxTrigrams = 1000, 16
	letters := []rune(strings.ToLower(piece))
	if db.Postgres() || len(letters) < 3 {
		return nil
	}
	var trigrams []string
	for end := len(letters); end >= 3 && len(trigrams) < maxTrigrams; end-- {
		trigrams = append(trigrams, `"`+strings.ReplaceAll(string(letters[end-3:end]), `"`, `""`)+`"`)
	}
	candidates, match := `SELECT rowid FROM `+index+` WHERE `+index+` MATCH `, strings.Join(trigrams, " ")
	n, err := One(db.Read(ctx), Column[int], `SELECT COUNT(*) FROM (`+candidates+`$1 LIMIT $2)`, match, rare)
	if n < rare {
		w.And(key+` IN (`+candidates+`?)`, match)
	}
	return err
}
