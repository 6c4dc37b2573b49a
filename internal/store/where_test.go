package store_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/proptest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func TestContainsTakesEveryCharacterLiterally(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		letters := rapid.SampledFrom([]rune(`aAüÜ%_\?'$1`))
		proptest.Check(t, func(t *rapid.T) {
			whole, piece := strings.ToLower(rapid.StringOfN(letters, 0, 8, -1).Draw(t, "whole")), rapid.StringOfN(letters, 1, 2, -1).Draw(t, "piece")
			var where store.Where
			where.Contains("name", piece)
			query := `SELECT COUNT(*) FROM (SELECT CAST(` + where.Arg(whole) + ` AS TEXT) AS name) AS one` + where.String()
			found, err := store.One(db.Read(t.Context()), store.Column[int], query, where.Args...)
			if err != nil || (found == 1) != strings.Contains(whole, strings.ToLower(piece)) {
				t.Fatalf("found %d, %v", found, err)
			}
		})
	})
}
