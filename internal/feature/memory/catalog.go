package memory

import (
	"cmp"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"claw/internal/store"
)

// A catalog is what ranking needs of a space's chunks, kept in RAM between
// searches. It only grows: a search that meets a deleted chunk starts it afresh.
type catalog struct {
	space  string
	expiry *time.Timer // guarded by Memory.mu
	// embedded is the chunk up to which all have their vectors.
	embedded atomic.Int64

	inUse  chan struct{} // full while someone uses the rest
	logged int64         // the log is indexed up to this id
	contents
}

type contents struct {
	cards      []card           // by id
	bytes      int              // of all their texts
	latest     map[string]int32 // the last card of each source
	speakers   map[string]speaker
	lastVector int64
}

// A card describes one chunk.
type card struct {
	id, entry, at  int64
	previous, next int32 // its neighbours in a document or a sitting, or none
	speaker        int32
	size, traits   int32
	vector         vector
}

const none = -1

// longPause ends a sitting of a conversation.
const longPause = time.Hour

type speaker struct {
	number int32 // from 1
	terms  []string
}

// load reads the chunks that have been added since the last time.
func (c *catalog) load(r store.Reader) error {
	var last int64
	if len(c.cards) > 0 {
		last = c.cards[len(c.cards)-1].id
	} else {
		c.latest, c.speakers = map[string]int32{}, map[string]speaker{}
	}
	added, err := store.One(r, store.Column[int], `SELECT COUNT(*) FROM memory_chunks WHERE space = $1 AND id > $2`, c.space, last)
	if err != nil || added == 0 {
		return err
	}
	c.cards = slices.Grow(c.cards, added)
	var k card
	var kind, source, label string
	fields := []any{&k.id, &k.entry, &k.at, &k.size, &k.traits, &kind, &source, &label}
	return store.Each(r, func(scan func(...any) error) error {
		err := scan(fields...)
		if err == nil {
			c.add(k, Kind(kind), source, label)
		}
		return err
	}, `SELECT id, COALESCE(entry, 0), at, size, traits, kind, source, label FROM memory_chunks WHERE space = $1 AND id > $2 ORDER BY id`, c.space, last)
}

func (c *catalog) add(k card, kind Kind, source, label string) {
	place := int32(len(c.cards))
	k.previous, k.next = none, none
	if i, ok := c.latest[source]; ok && kind != Note && k.at-c.cards[i].at < longPause.Milliseconds() {
		k.previous, c.cards[i].next = i, place
	}
	if kind == User && label != "" {
		if _, ok := c.speakers[label]; !ok {
			c.speakers[label] = speaker{int32(len(c.speakers) + 1), terms(words(label))}
		}
		k.speaker = c.speakers[label].number
	}
	c.cards = append(c.cards, k)
	c.bytes += int(k.size)
	c.latest[source] = place
}

func (c *catalog) find(id int64) (place int, ok bool) {
	return sort.Find(len(c.cards), func(i int) int { return cmp.Compare(id, c.cards[i].id) })
}

// loadVectors reads one model's vectors that have been made since the last time.
func (c *catalog) loadVectors(r store.Reader, model string) error {
	newest, err := store.One(r, store.Column[int64], `SELECT COALESCE(MAX(id), 0) FROM memory_vectors WHERE space = $1`, c.space)
	if err == nil {
		err = c.load(r) // so that each of those vectors has its card
	}
	if err != nil {
		return err
	}
	var chunk int64
	var stored []byte // each scan makes a new one
	err = store.Each(r, func(scan func(...any) error) error {
		err := scan(&chunk, &stored)
		if place, ok := c.find(chunk); ok && err == nil {
			c.cards[place].vector = newVector(stored)
		}
		return err
	}, `SELECT chunk, vector FROM memory_vectors WHERE space = $1 AND id > $2 AND id <= $3 AND model = $4`, c.space, c.lastVector, newest, model)
	if err == nil {
		c.lastVector = newest
	}
	return err
}
