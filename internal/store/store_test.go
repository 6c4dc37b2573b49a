package store_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/store"
	"claw/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withTable(t *testing.T, db *store.DB) {
	must(t, db.Write(t.Context(), func(tx *store.Tx) error {
		return tx.Exec(`CREATE TABLE things (n BIGINT PRIMARY KEY, at BIGINT NOT NULL DEFAULT 0, detail TEXT NOT NULL DEFAULT '{}')`)
	}))
}

func count(t *testing.T, db *store.DB) int {
	n, err := store.One(db.Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM things`)
	must(t, err)
	return n
}

func TestOneFailingWriteLeavesThoseBesideItAlone(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		withTable(t, db)
		var writers sync.WaitGroup
		for n := range 300 {
			writers.Go(func() {
				announced := 0
				err := db.Write(t.Context(), func(tx *store.Tx) error {
					tx.OnCommit(func() { announced++ })
					if err := tx.Exec(`INSERT INTO things (n) VALUES ($1)`, n); err != nil {
						return err
					}
					switch n % 10 {
					case 0:
						return errors.New("changed my mind")
					case 1:
						panic("a bug")
					case 2:
						return tx.Exec(`INSERT INTO things (n) VALUES ($1)`, n)
					}
					return nil
				})
				if failed := n%10 < 3; (err != nil) != failed || (announced == 1) == failed || store.Unavailable(err) {
					t.Errorf("write %d: error %v, announced %d times", n, err, announced)
				}
			})
		}
		writers.Wait()
		if n := count(t, db); n != 210 {
			t.Fatalf("%d rows, want 210", n)
		}
	})
}

func TestLockSerialisesReadThenWrite(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		withTable(t, db)
		var writers sync.WaitGroup
		for range 50 {
			writers.Go(func() {
				if err := db.Write(t.Context(), func(tx *store.Tx) error {
					if err := tx.Lock("things"); err != nil {
						return err
					}
					n, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM things`)
					return errors.Join(err, tx.Exec(`INSERT INTO things (n) VALUES ($1)`, n))
				}); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
	})
}

func TestTimesAndJSONComeBack(t *testing.T) {
	type thing struct {
		at     time.Time
		detail map[string]string
	}
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		withTable(t, db)
		want := thing{time.UnixMilli(1798761600123), map[string]string{"it's": "世界\x00"}}
		_, err := db.Exec(t.Context(), `INSERT INTO things (n, at, detail) VALUES (1, $1, $2)`, store.Time(&want.at), store.JSON(want.detail))
		must(t, err)
		fields := func(v *thing) []any { return []any{store.Time(&v.at), store.JSON(&v.detail)} }
		got, err := store.One(db.Read(t.Context()), fields, `SELECT at, detail FROM things WHERE n = $1`, 1)
		if err != nil || !got.at.Equal(want.at) || got.detail["it's"] != want.detail["it's"] {
			t.Fatalf("got %v, %v", got, err)
		}
		if _, err := store.One(db.Read(t.Context()), fields, `SELECT at, detail FROM things WHERE n = $1`, 2); !errors.Is(err, store.ErrNotFound) {
			t.Fatalf("got %v for no row", err)
		}
	})
}

func TestGatewaysMayStartTogetherAndRefuseANewerSchema(t *testing.T) {
	for _, kind := range []string{"sqlite", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			url, path, together := "", filepath.Join(t.TempDir(), "claw.db"), 1
			if kind == "postgres" {
				url, together = storetest.PostgresURL(t), 4
			}
			var starts sync.WaitGroup
			for range together {
				starts.Go(func() {
					db, err := store.Open(t.Context(), url, path)
					if err != nil || db.Close() != nil {
						t.Errorf("open: %v", err)
					}
				})
			}
			starts.Wait()
			db, err := store.Open(t.Context(), url, path)
			must(t, err)
			_, err = db.Exec(t.Context(), `INSERT INTO migrations (name) VALUES ($1)`, "999_future")
			must(t, errors.Join(err, db.Close()))
			if _, err := store.Open(t.Context(), url, path); err == nil || !strings.Contains(err.Error(), "a newer Claw") {
				t.Fatalf("got %v", err)
			}
		})
	}
}

func TestNoticesOfAnySizeReachOtherGatewaysInOrder(t *testing.T) {
	url := storetest.PostgresURL(t)
	here, there := storetest.OpenURL(t, url), storetest.OpenURL(t, url)
	heard := make(chan string, 100)
	store.NewTopic[string](there, "any\twords\n\x00").Subscribe(func(word string) { heard <- word })
	words := []string{"same", "same", strings.Repeat("世界\t\n", 20_000), "", strings.Repeat("a", 50_000), "last"}
	for _, word := range words {
		store.NewTopic[string](here, "any\twords\n\x00").Publish(word)
	}
	for i, want := range words {
		select {
		case got := <-heard:
			if got != want {
				t.Fatalf("notice %d has %d bytes, want %d", i, len(got), len(want))
			}
		case <-time.After(time.Minute):
			t.Fatalf("notice %d did not come", i)
		}
	}
}

func TestAGatewayThatLostItsLeaseCanWriteNothing(t *testing.T) {
	url := storetest.PostgresURL(t)
	first, second := storetest.OpenURL(t, url), storetest.OpenURL(t, url)
	withTable(t, first)
	held, release, err := first.Claim(t.Context(), "work")
	must(t, err)
	defer release()
	if _, _, err := second.Claim(t.Context(), "work"); !errors.Is(err, store.ErrClaimed) {
		t.Fatalf("a second claim got %v", err)
	}
	_, err = first.Exec(held, `INSERT INTO things (n) VALUES ($1)`, 1)
	must(t, err)

	_, err = second.Exec(t.Context(), `DELETE FROM gateways WHERE id = $1`, first.Self())
	must(t, err)
	// Even a writer that has not noticed is stopped.
	if _, err := first.Exec(context.WithoutCancel(held), `INSERT INTO things (n) VALUES ($1)`, 2); !errors.Is(err, store.ErrLeaseLost) || count(t, second) != 1 {
		t.Fatalf("a write after the loss got %v", err)
	}
	if !errors.Is(context.Cause(held), store.ErrLeaseLost) {
		t.Fatal("its work goes on")
	}
	must(t, second.Lead(t.Context(), "work", func(context.Context) error { return nil }))
}

func TestAFailedReadIsFollowedByAGap(t *testing.T) {
	db := storetest.OpenURL(t, storetest.PostgresURL(t))
	ctx, gap := context.WithTimeout(t.Context(), time.Minute)
	defer gap()
	db.OnGap(gap)
	if _, err := store.One(db.Read(t.Context()), store.Column[bool], `SELECT pg_terminate_backend(pg_backend_pid()) FROM pg_sleep(0)`); !store.Unavailable(err) {
		t.Fatalf("got %v", err)
	}
	if <-ctx.Done(); !errors.Is(ctx.Err(), context.Canceled) {
		t.Fatal("whoever was catching up is never told to try again")
	}
}
