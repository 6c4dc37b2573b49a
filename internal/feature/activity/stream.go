package activity

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"

	"claw/internal/protocol"
	"claw/internal/store"
)

// A stream is the new activities as a linked list, which each watcher walks at its own
// pace. Nothing is queued per watcher, so one that stalls delays nobody.
type stream struct {
	db   *store.DB
	mu   sync.Mutex            // held while the list grows
	tail atomic.Pointer[entry] // nil until someone has watched
}

// An entry is one activity, encoded once for all its watchers.
type entry struct {
	number, at        int64
	audience, topicID string
	frame, topicFrame []byte

	next  *entry
	grown chan struct{} // closed once next is set
}

func channelOf(audience string) string {
	if audience == public {
		return "broadcast:public"
	}
	return "feed:user:" + audience
}

func topicChannel(topicID string) string { return "broadcast:topic:" + topicID }

func encode(frame protocol.FeedFrame) []byte {
	encoded, _ := json.Marshal(frame) // plain data always encodes
	return encoded
}

// wake does not block.
func (s *stream) wake() {
	if s.tail.Load() == nil {
		return
	}
	go func() {
		if _, err := s.catchUp(context.Background()); err != nil {
			slog.Warn("cannot read new activity; it follows with the next", "error", err)
		}
	}()
}

// catchUp appends what has been committed, and returns the list's end.
func (s *stream) catchUp(ctx context.Context) (*entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tail.Load() == nil {
		at, err := latest(s.db.Read(ctx))
		if err != nil {
			return nil, err
		}
		s.tail.Store(&entry{at: at, grown: make(chan struct{})})
	}
	err := store.Each(s.db.Read(ctx), func(scan func(...any) error) error {
		var a protocol.Activity
		last := s.tail.Load()
		e := &entry{number: last.number + 1, grown: make(chan struct{})}
		if err := scan(&e.at, &e.audience, store.JSON(&a)); err != nil {
			return err
		}
		e.frame = encode(protocol.FeedFrame{Type: protocol.Broadcast, Channel: channelOf(e.audience), Activity: &a})
		if e.audience == public {
			e.topicID, e.topicFrame = a.TopicID, encode(protocol.FeedFrame{Type: protocol.Broadcast, Channel: topicChannel(a.TopicID), Activity: &a})
		}
		last.next = e
		s.tail.Store(e)
		close(last.grown)
		return nil
	}, `SELECT at, audience, body FROM activities WHERE at > $1 ORDER BY at`, s.tail.Load().at)
	return s.tail.Load(), err
}
