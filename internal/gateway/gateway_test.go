package gateway

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// A booth is a Host that is always connected, and whose Formatter has a bug.
type booth struct{ sent chan chat.Reply }

func (booth) Name() string                   { return "booth" }
func (booth) Holds(string) bool              { return true }
func (booth) Format(chat.Reply) []chat.Reply { panic("a bug") }

func (booth) Run(ctx context.Context, _ Inbox) error {
	<-ctx.Done()
	return nil
}

func (b booth) Send(_ context.Context, reply chat.Reply) error {
	b.sent <- reply
	return nil
}

func TestAMessageSentAgainGetsItsOneAnswerWhateverItsID(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		directory, err := access.Open(ctx, db, "Ann")
		if err != nil {
			t.Fatal(err)
		}
		release, started, channel := make(chan struct{}), make(chan struct{}), booth{make(chan chat.Reply, 4)}
		g := New(Options{DB: db, Directory: directory, Actions: action.NewRegistry(nil), ParallelTurns: 1}, func(context.Context, *Turn) (chat.Reply, error) {
			<-release
			return chat.Reply{Text: "the answer"}, nil
		})
		g.Add(channel)
		running.Go(func() { g.Run(ctx, func() { close(started) }) })
		<-started

		m := chat.Message{ID: `<a&b>\"%`, From: chat.Address{Chat: "1"}, Sender: chat.Sender{UserID: directory.OwnerID()}, Text: "hi"}
		broken := m
		broken.ID = "\x00\xff"
		err = errors.Join(g.link("booth").Accept(ctx, broken), g.link("booth").Accept(ctx, m), g.link("booth").Accept(ctx, m))
		close(release)
		select {
		case reply := <-channel.sent:
			if err != nil || reply.Text != "the answer" || reply.Answers[0] != m.ID {
				t.Fatalf("got %q, %v", reply.Text, err)
			}
		case <-ctx.Done():
			t.Fatal("no answer", err)
		}
	})
}

// Told that it was refused, its sender would type it again, and it would be carried out twice.
func TestAMessageThatIsStoredButNotSyncedIsNeitherAcknowledgedNorRefused(t *testing.T) {
	db := storetest.Open(t)
	g, channel := New(Options{DB: db}, nil), booth{make(chan chat.Reply, 1)}
	g.Add(channel)
	in := intake{g: g, held: []chat.Message{{ID: "1", From: chat.Address{Channel: "booth", Chat: "1"}}}}
	in.writes = append(in.writes, func(tx *store.Tx) error {
		tx.OnCommit(func() { _ = db.Close() })
		return nil
	})
	err := in.commit(t.Context())
	g.couriers.finish()
	if err == nil || len(channel.sent) > 0 {
		t.Fatalf("got %v and %d replies", err, len(channel.sent))
	}
}
