package agent

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"claw/internal/store"
)

// histories keeps the recently used ones, so that a turn reads and encodes only what is new.
type histories struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[string, keptHistory]
	bytes int
}

type keptHistory struct {
	*history
	bytes int
}

const keptBytes = 32 << 20

func newHistories() *histories {
	hs := new(histories)
	hs.kept, _ = simplelru.NewLRU(math.MaxInt, func(_ string, k keptHistory) { hs.bytes -= k.bytes }) // fails only for a size below 1
	return hs
}

// borrow returns a conversation's current history, for the one turn that runs there.
func (hs *histories) borrow(ctx context.Context, db *store.DB, conversation string) (*history, error) {
	hs.mu.Lock()
	k, ok := hs.kept.Peek(conversation)
	hs.kept.Remove(conversation)
	hs.mu.Unlock()
	if ok {
		if current, err := readVersion(db.Read(ctx), conversation); err != nil || current == k.version {
			return k.history, err
		}
	}
	return loadHistory(db.Read(ctx), conversation)
}

// giveBack keeps a history, once all of it is stored.
func (hs *histories) giveBack(h *history) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	k := keptHistory{h, 1 << 10}
	for _, e := range h.entries {
		k.bytes += 512 + 2*e.measure().most // once as text, once encoded
		for _, image := range e.Images {
			k.bytes += 3 * len(image.Data)
		}
	}
	hs.kept.Remove(h.conversation)
	hs.kept.Add(h.conversation, k)
	hs.bytes += k.bytes
	for hs.bytes > keptBytes && hs.kept.Len() > 1 {
		hs.kept.RemoveOldest()
	}
}

func (hs *histories) drop(conversation string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.kept.Remove(conversation)
}
