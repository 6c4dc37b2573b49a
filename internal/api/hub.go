package api

import (
	"context"
	"slices"
	"sync"

	"claw/internal/chat"
	"claw/internal/gateway"
)

// A Hub is a channel whose chats are reached by chat sockets.
type Hub struct {
	name string

	inbox   gateway.Inbox
	running chan struct{} // closed once inbox is set

	mu      sync.Mutex
	sockets map[string][]*socket // by chat; each slice is replaced, never changed
}

func newHub(g *gateway.Gateway, name string) *Hub {
	h := &Hub{name: name, running: make(chan struct{}), sockets: map[string][]*socket{}}
	g.Add(h)
	return h
}

// Name implements gateway.Channel.
func (h *Hub) Name() string { return h.name }

// Run implements gateway.Channel.
func (h *Hub) Run(ctx context.Context, in gateway.Inbox) error {
	h.inbox = in
	close(h.running)
	in.Ready()
	<-ctx.Done()
	return nil
}

// join makes a socket hear its chat, if it does not yet.
func (h *Hub) join(s *socket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Contains(h.sockets[s.chat], s) {
		h.sockets[s.chat] = append(slices.Clip(h.sockets[s.chat]), s)
	}
}

func (h *Hub) leave(s *socket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(h.sockets[s.chat]), func(other *socket) bool { return other == s })
	if len(others) == 0 {
		delete(h.sockets, s.chat)
	} else {
		h.sockets[s.chat] = others
	}
}

func (h *Hub) of(chatID string) []*socket {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sockets[chatID]
}

// Holds implements gateway.Host.
func (h *Hub) Holds(chatID string) bool { return len(h.of(chatID)) > 0 }

// Stays implements gateway.Stayer.
func (h *Hub) Stays(chatID string) bool {
	return slices.ContainsFunc(h.of(chatID), func(s *socket) bool { return !s.once })
}

// Awaits implements gateway.Awaiter.
func (h *Hub) Awaits(reply chat.Reply) bool {
	return slices.ContainsFunc(h.of(reply.To.Chat), func(s *socket) bool { return s.asked(reply) })
}

// Watch implements gateway.Watcher.
func (h *Hub) Watch(chatID string, e chat.Event) {
	for _, s := range h.of(chatID) {
		s.watch(e)
	}
}

// Send implements gateway.Channel. A reply has gone once the client that asked has read it or, if that one is not here, any other.
func (h *Hub) Send(ctx context.Context, reply chat.Reply) error {
	var askers, others []*socket
	for _, s := range h.of(reply.To.Chat) {
		if s.asked(reply) {
			askers = append(askers, s)
		} else if s.follows {
			others = append(others, s)
		}
	}
	// Anyone will do then, except for the passing answer to a command, which may hold a secret.
	if forAnyone := reply.Stored || len(reply.Answers) == 0; forAnyone && len(askers)+len(others) == 0 {
		others = h.of(reply.To.Chat)
	}
	var receipts []func() bool
	for _, s := range slices.Concat(askers, others) {
		receipts = append(receipts, s.deliver(ctx, reply))
	}
	if len(askers) > 0 {
		receipts = receipts[:len(askers)]
	}
	if slices.ContainsFunc(receipts, func(wasRead func() bool) bool { return wasRead() }) {
		return nil
	}
	return gateway.ErrAway
}
