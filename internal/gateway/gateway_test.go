package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/store"
	"claw/internal/store/storetest"
	"claw/internal/workspace"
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

// A bot is a channel that only one gateway may run. Its files are all of 1,000 bytes.
type bot struct{}

func (bot) Name() string                           { return "bot" }
func (bot) Send(context.Context, chat.Reply) error { return nil }

func (bot) Run(ctx context.Context, in Inbox) error {
	in.Ready()
	<-ctx.Done()
	return nil
}

func (bot) Fetch(context.Context, chat.File) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(make([]byte, 1000))), nil
}

func TestReceivedFilesKeepToTheSendersStorage(t *testing.T) {
	g := &Gateway{Options: Options{Spaces: workspace.Spaces{Top: t.TempDir(), Limit: func(chat.User) int64 { return 1500 }}}}
	files := []chat.File{{Name: "fits", Size: 1000}, {Name: "too large", Size: 1000}, {Name: "size unknown"}, {Name: "no room left"}}
	turn := &Turn{g: g, channel: bot{}, Call: action.Call{Space: "ann", Message: chat.Message{Files: files}}}
	turn.fetchFiles(t.Context())
	for i, want := range []bool{true, false, true, false} {
		if file := files[i]; (file.Path != "") != want || strings.Contains(file.Problem, "delete some files") == want {
			t.Errorf("%s: saved as %q, with the problem %q", file.Name, file.Path, file.Problem)
		}
	}
}

func TestAChannelIsOnAnotherGatewayOnlyWhileOneHoldsIt(t *testing.T) {
	url := storetest.PostgresURL(t)
	other, g := storetest.OpenURL(t, url), New(Options{DB: storetest.OpenURL(t, url)}, nil)
	g.Add(bot{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	await := func(state string) {
		t.Helper()
		for health, _ := g.Health("bot"); health.State != state; health, _ = g.Health("bot") {
			if !clock.Sleep(ctx, 5*time.Millisecond) {
				t.Fatalf("the channel is %q, want %q", health.State, state)
			}
		}
	}
	await("connecting")
	if _, _, err := other.Claim(ctx, "channel bot"); err != nil {
		t.Fatal(err)
	}
	running.Go(func() { g.Run(ctx, func() {}) })
	await("on another gateway")
	_ = other.Close()
	await("up")
}

// A crashingBot calls crash during each send.
type crashingBot struct {
	bot
	crash func()
}

func (b crashingBot) Send(context.Context, chat.Reply) error {
	b.crash()
	return nil
}

// A crash of PostgreSQL undoes the leases that were taken just before it.
func TestAReplyThatHasGoneIsMarkedEvenIfItsLeaseIsLost(t *testing.T) {
	db, sends := storetest.OpenURL(t, storetest.PostgresURL(t)), 0
	g := New(Options{DB: db}, nil)
	g.Add(crashingBot{crash: func() {
		if sends++; sends == 1 {
			if lost, err := db.Exec(t.Context(), `DELETE FROM leases`); lost != 1 {
				t.Errorf("%d leases lost: %v", lost, err)
			}
		}
	}})
	g.link("bot").leading = true
	err := g.Send(t.Context(), chat.Reply{To: chat.Address{Channel: "bot", Chat: "1"}, Text: "once"})
	g.couriers.finish()
	if err != nil || sends != 1 {
		t.Fatalf("sent %d times: %v", sends, err)
	}
}
