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
	server *Server
	name   string

	inbox   gateway.Inbox
	life    context.Context // its sockets end with it
	running chan struct{}   // closed once those two are set

	mu      sync.Mutex
	sockets map[string][]*socket // by chat
}

func newHub(s *Server, name string) *Hub {
	h := &Hub{server: s, name: name, running: make(chan struct{}), sockets: map[string][]*socket{}}
	s.Gateway.Add(h)
	return h
}

// Name implements gateway.Channel.
func (h *Hub) Name() string { return h.name }

// Run implements gateway.Channel.
func (h *Hub) Run(ctx context.Context, in gateway.Inbox) error {
	h.inbox, h.life = in, ctx
	close(h.running)
	in.Ready()
	<-ctx.Done()
	return nil
}

func (h *Hub) join(s *socket) (leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sockets[s.chat] = append(slices.Clip(h.sockets[s.chat]), s)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.sockets[s.chat] = slices.DeleteFunc(slices.Clone(h.sockets[s.chat]), func(other *socket) bool { return other == s }); len(h.sockets[s.chat]) == 0 {
			delete(h.sockets, s.chat)
		}
	}
}

func (h *Hub) of(chatID string) []*socket {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sockets[chatID]
}

// Holds implements gateway.Host.
func (h *Hub) Holds(chatID string) bool { return len(h.of(chatID)) > 0 }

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
	if len(askers)+len(others) == 0 && (reply.Stored || len(reply.Answers) == 0) {
		others = h.of(reply.To.Chat)
	}
	var receipts []func() bool
	for _, s := range slices.Concat(askers, others) {
		receipts = append(receipts, s.deliver(ctx, reply))
	}
	if len(askers) > 0 {
		receipts = receipts[:len(askers)]
	}
	if slices.ContainsFunc(receipts, func(read func() bool) bool { return read() }) {
		return nil
	}
	return gateway.ErrAway
}
