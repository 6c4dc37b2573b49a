package store_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/proptest"
	"claw/internal/store"
)

func TestNarrowingASearchNeverChangesItsResult(t *testing.T) {
	db, err := store.Open(t.Context(), "", filepath.Join(t.TempDir(), "claw.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	letters := rapid.SampledFrom([]rune("aÜü \"%*\n字"))
	if err := db.Write(t.Context(), func(tx *store.Tx) error {
		err := tx.Exec(`INSERT INTO users (id, name, rank, created_at) VALUES ('u', 'u', 1, 1)`)
		for i := 0; i < 300 && err == nil; i++ {
			err = tx.Exec(`INSERT INTO activities (at, id, user_id, audience, action, role_id, target_type, topic_id, search, body)
				VALUES ($1, $1, 'u', '', '', '', '', '', $2, '')`, i+1, strings.ToLower(rapid.StringOfN(letters, 0, 30, -1).Example(i)))
		}
		if err != nil {
			return err
		}
		return tx.Exec(`DELETE FROM activities WHERE at % 7 = 0`)
	}); err != nil {
		t.Fatal(err)
	}
	proptest.Check(t, func(t *rapid.T) {
		piece := rapid.StringOfN(letters, 1, 5, -1).Draw(t, "piece")
		var where store.Where
		find := func() []int {
			found, err := store.All(db.Read(t.Context()), store.Column[int], `SELECT at FROM activities`+where.String()+` ORDER BY at`, where.Args...)
			if err != nil {
				t.Fatal(err)
			}
			return found
		}
		where.Contains("search", piece)
		want := find()
		if err := db.Narrow(t.Context(), &where, "public_trigrams", "at", piece); err != nil || !slices.Equal(find(), want) {
			t.Fatalf("got %v, want %v; %v", find(), want, err)
		}
	})
}
