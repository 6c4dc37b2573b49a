// Package memory lets the agent search a space's notes, documents and past
// conversations.
//
// The log and the workspace are the truth, and the index follows them lazily:
// before a search, and in the background where embeddings are on. A turn
// that does not use memory pays nothing for it.
//
// The database's full-text index only says which chunks hold a word. Ranking
// is done here, so it is the same on both databases, and draws on no
// statistics but the space's own.
package memory

import (
	"context"
	"sync"
	"time"

	"claw/internal/access"
	"claw/internal/clock"
	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/store"
	"claw/internal/workspace"
)

// Options are what a Memory is made of.
type Options struct {
	DB        *store.DB
	Spaces    workspace.Spaces
	Directory *access.Directory
	// Embedder adds search by meaning. Without one, the rest is not needed either.
	Embedder *model.Provider
	Meter    *meter.Meter
	Policy   access.Policy // nothing is embedded for those who may not search
}

// A Memory is the memory of all spaces.
type Memory struct {
	Options
	bell clock.Bell // tells Run of a new job

	mu       sync.Mutex
	catalogs map[string]*catalog // of the spaces used lately
	jobs     map[string]*job     // the spaces that may have chunks to embed
	trouble  map[string]error    // why a space's last embedding failed
}

// New returns a memory. With an Embedder, Run must be running for anything to be embedded.
func New(options Options) *Memory {
	return &Memory{
		Options: options, bell: clock.NewBell(),
		catalogs: map[string]*catalog{}, jobs: map[string]*job{}, trouble: map[string]error{},
	}
}

// A Kind says where a Chunk comes from.
type Kind string

// The kinds of chunk. The first two are the log's own.
const (
	User      Kind = "user"
	Assistant Kind = "assistant"
	Note      Kind = "note"
	Document  Kind = "document"
)

// A Chunk is a note, or a passage of a message or a document.
type Chunk struct {
	ID     int64     `json:"id"`
	Kind   Kind      `json:"kind"`
	Source string    `json:"source"`          // the conversation, or the path in the workspace
	Entry  int64     `json:"entry,omitempty"` // a message's id in the log
	Label  string    `json:"label,omitempty"` // a message's speaker, or the heading above a note
	At     time.Time `json:"at"`
	Text   string    `json:"text"`
}

const selectChunks = `SELECT id, kind, source, COALESCE(entry, 0), label, at, text FROM memory_chunks `

func chunkFields(c *Chunk) []any {
	return []any{&c.ID, &c.Kind, &c.Source, &c.Entry, &c.Label, store.Time(&c.At), &c.Text}
}

// keepCatalog is how long an unused catalog stays in RAM.
const keepCatalog = 10 * time.Minute

// current brings a space's index up to date and runs fn, one caller at a time.
func (m *Memory) current(ctx context.Context, space string, fn func(*catalog) error) error {
	c := m.catalog(space)
	select {
	case c.inUse <- struct{}{}:
		defer func() { <-c.inUse }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := m.indexLog(ctx, c); err != nil {
		return err
	}
	if err := m.indexFiles(ctx, space); err != nil {
		return err
	}
	return fn(c)
}

func (m *Memory) catalog(space string) *catalog {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.catalogs[space]
	if c == nil || !c.expiry.Stop() {
		c = &catalog{space: space, inUse: make(chan struct{}, 1)}
		c.expiry = time.AfterFunc(keepCatalog, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.catalogs[space] == c {
				delete(m.catalogs, space)
			}
		})
		m.catalogs[space] = c
	}
	c.expiry.Reset(keepCatalog)
	return c
}
