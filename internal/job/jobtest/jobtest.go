// Package jobtest runs background work on a real gateway and database, with a
// function in place of the agent. It needs no network, so it works under testing/synctest.
package jobtest

import (
	"context"
	"sync"
	"testing"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/store"
	"claw/internal/workspace"
)

// A World is what outlives a gateway. It is also the channel "phone", whose chats are named after users.
type World struct {
	DB     *store.DB
	Spaces workspace.Spaces
	// Jobs belongs to the gateway that runs now.
	Jobs *job.Runner

	t     testing.TB
	agent gateway.Handler
	stop  func()
	mu    sync.Mutex
	sent  []string
}

// New returns a world in which agent answers all but notes. No gateway runs yet.
func New(t testing.TB, db *store.DB, agent gateway.Handler) *World {
	w := &World{DB: db, Spaces: workspace.Spaces{Top: t.TempDir()}, t: t, agent: agent, stop: func() {}}
	t.Cleanup(w.Stop)
	return w
}

// Start runs a new gateway, with the service that wire returns.
func (w *World) Start(wire func(*job.Runner) func(context.Context)) {
	directory, err := access.Open(w.t.Context(), w.DB, "owner")
	w.Must(err)
	g := gateway.New(gateway.Options{DB: w.DB, Directory: directory, Actions: action.NewRegistry(nil), Spaces: w.Spaces, ParallelTurns: 64},
		func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
			if turn.Message.Purpose == chat.Note {
				return chat.Reply{}, nil
			}
			return w.agent(ctx, turn)
		})
	g.Add(w)
	w.Jobs = job.NewRunner(g, func(*store.Tx, string, string) error { return nil })
	service := wire(w.Jobs)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	started := make(chan struct{})
	running.Go(func() { g.Run(ctx, func() { close(started) }) })
	<-started
	running.Go(func() { service(ctx) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
}

// Stop ends the gateway, and gives running turns no time.
func (w *World) Stop() { w.stop() }

// User adds a user with a paired phone, and returns a call of theirs from it.
func (w *World) User(name string, rank chat.Rank, zone string) *action.Call {
	ctx, directory, id := w.t.Context(), w.Jobs.Directory, name
	if rank == chat.Owner {
		id = directory.OwnerID()
	}
	phone := access.Device{ID: name, UserID: id, Channel: w.Name(), Source: name, Chat: name}
	w.Must(w.DB.Write(ctx, func(tx *store.Tx) error {
		if err := directory.Create(tx, chat.User{ID: id, Name: name, Rank: rank}); err != nil {
			return err
		}
		return directory.AddDevice(tx, phone)
	}))
	user, err := directory.Update(ctx, id, func(u *chat.User) { u.Timezone = zone })
	w.Must(err)
	return &action.Call{User: user, DeviceID: phone.ID, Message: chat.Message{From: phone.Address()}, Conversation: phone.Address().String(), Space: id}
}

// Type runs a command line, and returns its answer or its error.
func (w *World) Type(call *action.Call, line string) string {
	typed := *call
	typed.Message.Text = line
	result, err := w.Jobs.Actions.Command(&typed).Run(w.t.Context(), &typed)
	if err != nil {
		return err.Error()
	} else if reply, ok := result.(chat.Reply); ok {
		return reply.Text
	}
	return action.ForPeople(result)
}

// Sent returns what has reached the phones since the last call, each as "chat: text".
func (w *World) Sent() (sent []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sent, w.sent = w.sent, nil
	return sent
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Name implements gateway.Channel.
func (w *World) Name() string { return "phone" }

// Run implements gateway.Channel.
func (w *World) Run(ctx context.Context, in gateway.Inbox) error {
	in.Ready()
	<-ctx.Done()
	return nil
}

// Send implements gateway.Channel.
func (w *World) Send(_ context.Context, reply chat.Reply) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = append(w.sent, reply.To.Chat+": "+reply.Text)
	return nil
}
