package store

import (
	"encoding/json"
	"net/url"
	"slices"
	"sync"
)

// A Topic carries small notices to subscribers on every gateway that shares the database.
// Notices are not stored: after a gap, OnGap tells each gateway to read its state again.
type Topic[T any] struct {
	db   *DB
	name string
}

// NewTopic returns the topic of that name. T must survive encoding as JSON.
func NewTopic[T any](db *DB, name string) Topic[T] {
	return Topic[T]{db, url.QueryEscape(name)} // it may hold a chat's id, and travels in a line of text
}

// Publish calls this gateway's subscribers before it returns, and the others' soon after.
// To announce a write, call it from Tx.OnCommit.
func (t Topic[T]) Publish(notice T) {
	t.db.bus.deliver(t.name, notice)
	t.Broadcast(notice)
}

// Broadcast is Publish for the other gateways alone.
func (t Topic[T]) Broadcast(notice T) { t.db.engine.broadcast(t.name, notice) }

// Subscribe calls fn, which must not block, with each notice until cancel is called.
func (t Topic[T]) Subscribe(fn func(T)) (cancel func()) {
	return t.db.bus.subscribe(t.name, func(notice any) {
		if encoded, ok := notice.(remote); ok {
			var decoded T
			if json.Unmarshal(encoded, &decoded) == nil {
				fn(decoded)
			}
			return
		}
		fn(notice.(T))
	})
}

const gapTopic = "gap"

// OnGap calls fn, which must not block, when notices may have been missed or
// another gateway has left work behind. On SQLite that never happens.
func (db *DB) OnGap(fn func()) (cancel func()) {
	return db.bus.subscribe(gapTopic, func(any) { fn() })
}

// remote is a notice from another gateway, still encoded.
type remote []byte

type bus struct {
	mu          sync.RWMutex
	subscribers map[string][]*func(any) // each slice is replaced, never changed
}

func (b *bus) subscribe(topic string, fn func(any)) (cancel func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subscribers == nil {
		b.subscribers = map[string][]*func(any){}
	}
	b.subscribers[topic] = append(slices.Clip(b.subscribers[topic]), &fn)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.subscribers[topic] = slices.DeleteFunc(slices.Clone(b.subscribers[topic]), func(other *func(any)) bool { return other == &fn })
		if len(b.subscribers[topic]) == 0 {
			delete(b.subscribers, topic)
		}
	}
}

func (b *bus) deliver(topic string, notice any) {
	b.mu.RLock()
	subscribers := b.subscribers[topic]
	b.mu.RUnlock()
	for _, fn := range subscribers {
		(*fn)(notice)
	}
}
