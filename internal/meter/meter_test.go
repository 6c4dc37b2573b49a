package meter

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// withMeter runs a test on each database, with the order of a call whose tokens cost a thousandth of a dollar each.
func withMeter(t *testing.T, test func(t *testing.T, m *Meter, order Order)) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		cfg, err := config.Load(t.TempDir())
		must(t, err)
		m, err := New(t.Context(), db, cfg)
		must(t, err)
		provider := &model.Provider{Lookup: func(context.Context) (model.Info, bool) {
			return model.Info{Price: model.Price{In: 1000 * chat.Dollar, Out: 1000 * chat.Dollar}}, true
		}}
		test(t, m, Order{Bill: Bill{User: chat.User{ID: "ann"}}, Provider: provider, Input: 100, MostInput: 400, MaxOutput: MaxReply})
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// spentAfterAnother makes a call of 200 tokens, which any reservation left over would block, and returns what all before it cost.
func spentAfterAnother(t *testing.T, m *Meter, order Order) chat.Money {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	usage, err := m.Pay(ctx, order, func(int) (chat.Usage, error) { return chat.Usage{Input: 100, Output: 100}, nil })
	must(t, err)
	lines, err := m.Ledger(ctx, order.User.ID, 2) // midnight may have passed
	must(t, err)
	var spent chat.Money
	for _, line := range lines {
		spent += line.Cost
	}
	return spent - usage.Cost
}

func TestAReservationCommittedWithoutAWordIsWithdrawn(t *testing.T) {
	withMeter(t, func(t *testing.T, m *Meter, order Order) {
		lost := errors.New("the connection broke after COMMIT")
		_, err := m.Reserve(t.Context(), order, func(ctx context.Context, write func(*store.Tx) error) error {
			return errors.Join(m.db.Write(ctx, write), lost)
		})
		if spent := spentAfterAnother(t, m, order); !errors.Is(err, lost) || spent != 0 {
			t.Fatalf("spent %v; %v", spent, err)
		}
	})
}

// What is committed is charged if the gateway dies at that moment, so it must not be more than the cap.
func TestAUsersRacingCallsCommitOneReservationWhereOnlyOneFits(t *testing.T) {
	withMeter(t, func(t *testing.T, m *Meter, order Order) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var racing sync.WaitGroup
		committed := make(chan error)
		for range 2 {
			racing.Go(func() {
				_, _ = m.Reserve(ctx, order, func(ctx context.Context, write func(*store.Tx) error) error {
					committed <- m.db.Write(ctx, func(tx *store.Tx) error {
						defer time.Sleep(100 * time.Millisecond) // so that the two overlap
						return write(tx)
					})
					<-ctx.Done()
					return ctx.Err()
				})
			})
		}
		must(t, errors.Join(<-committed, <-committed))
		held, err := store.One(m.db.Read(ctx), store.Column[int], `SELECT COUNT(*) FROM reservations`)
		cancel()
		racing.Wait()
		if err != nil || held != 1 {
			t.Fatalf("%d reservations, %v", held, err)
		}
	})
}

func TestACallIsSettledOnceWhetherOrNotItsTurnCommits(t *testing.T) {
	for _, commits := range []bool{false, true} {
		withMeter(t, func(t *testing.T, m *Meter, order Order) {
			turn, end := context.WithCancel(t.Context())
			hold, err := m.Reserve(turn, order, m.db.Write)
			must(t, err)
			_, settle := hold.Close(turn, chat.Usage{Input: 100, Output: 900}, 0, nil)
			if end(); commits {
				must(t, m.db.Write(t.Context(), settle))
			}
			if spent := spentAfterAnother(t, m, order); spent != chat.Dollar {
				t.Fatalf("spent %v", spent)
			}
		})
	}
}

func TestOutputCountsWhereOnlyItIsReported(t *testing.T) {
	withMeter(t, func(t *testing.T, m *Meter, order Order) {
		usage, err := m.Pay(t.Context(), order, func(int) (chat.Usage, error) { return chat.Usage{Output: 900}, nil })
		if must(t, err); usage.Cost != chat.Dollar {
			t.Fatalf("got %+v", usage)
		}
	})
}
