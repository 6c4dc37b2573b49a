package memory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/meter"
	"claw/internal/store"
)

const (
	embedBatch = 32
	// gather is how long changes are collected before they are embedded together.
	gather = 2 * time.Second
	// After a failure the wait doubles, up to this.
	longestWait = 15 * time.Minute
	// queryPatience is how long a search waits for its query's embedding before it does without.
	queryPatience = 5 * time.Second
)

// Changed says that a space may have new text to embed. It returns at once.
func (m *Memory) Changed(space string) {
	if m.Embedder == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if j := m.jobs[space]; j != nil {
		j.changed = true
		return
	}
	m.jobs[space] = &job{due: time.Now().Add(gather)}
	m.bell.Ring()
}

// A job is the embedding of one space.
type job struct {
	due      time.Time
	failures int  // in a row
	changed  bool // since its last batch began
}

// Run embeds what lacks a vector of the present model, and then what changes, until ctx ends.
// Spaces take turns batch by batch, so a large one holds up no other.
func (m *Memory) Run(ctx context.Context) {
	if !clock.Sleep(ctx, gather) { // the start is not held up
		return
	}
	if err := m.changedAll(ctx); err != nil && ctx.Err() == nil {
		slog.Error("cannot list what to embed", "error", err)
	}
	for ctx.Err() == nil {
		switch space, due := m.firstJob(); {
		case space == "":
			m.bell.Wait(ctx)
		case time.Until(due) > 0:
			m.bell.Sleep(ctx, time.Until(due))
		default:
			more, err := m.embedSome(ctx, space)
			m.replan(space, more, err)
		}
	}
}

// firstJob returns the space that is due first, or "".
func (m *Memory) firstJob() (first string, due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for space, j := range m.jobs {
		if first == "" || j.due.Before(due) {
			first, due = space, j.due
		}
	}
	if first != "" {
		m.jobs[first].changed = false
	}
	return first, due
}

// replan gives a space its next turn after a batch.
func (m *Memory) replan(space string, more bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch j := m.jobs[space]; {
	case err != nil:
		j.failures++
		j.due = time.Now().Add(gather + clock.Backoff(j.failures, longestWait))
	case more:
		*j = job{due: time.Now()}
	case j.changed:
		*j = job{due: time.Now().Add(gather)}
	default:
		delete(m.jobs, space)
	}
}

func (m *Memory) changedAll(ctx context.Context) error {
	spaces, err := store.All(m.DB.Read(ctx), store.Column[string], `SELECT DISTINCT space FROM log`)
	folders, _ := os.ReadDir(m.Spaces.Top) // there may be none yet
	for _, folder := range folders {
		if folder.IsDir() {
			spaces = append(spaces, folder.Name())
		}
	}
	for _, space := range spaces {
		m.Changed(space)
	}
	return err
}

// embedSome embeds one batch of a space's chunks, and reports whether there may be more.
func (m *Memory) embedSome(ctx context.Context, space string) (more bool, err error) {
	defer func() {
		if more || err != nil { // having nothing to do shows nothing of the server
			m.noteTrouble(ctx, space, err)
		}
	}()
	payer, err := m.Directory.User(ctx, space)
	if errors.Is(err, store.ErrNotFound) { // a group
		payer, err = m.Directory.User(ctx, m.Directory.OwnerID())
	}
	if err != nil || !m.Policy.Allows(payer.Rank, permission()) {
		return false, err
	}
	held, release, err := m.DB.Claim(ctx, "embed "+space)
	if err != nil {
		return false, err
	}
	defer release()

	var chunks []Chunk
	var progress *atomic.Int64
	var after int64
	err = m.current(held, space, func(c *catalog) error {
		progress, after = &c.embedded, c.embedded.Load()
		chunks, err = store.All(m.DB.Read(held), chunkFields, selectChunks+`WHERE space = $1 AND id > $2 AND NOT EXISTS
			(SELECT 1 FROM memory_vectors WHERE chunk = memory_chunks.id AND model = $3 AND NOT stale) ORDER BY id LIMIT $4`,
			space, after, m.Embedder.Origin(), embedBatch)
		return err
	})
	if err != nil || len(chunks) == 0 {
		return false, err
	}
	if err := m.embedChunks(held, space, payer, chunks); err != nil {
		return true, err
	}
	progress.CompareAndSwap(after, chunks[len(chunks)-1].ID) // unless Rebuild has set it back
	return true, nil
}

func (m *Memory) embedChunks(ctx context.Context, space string, payer chat.User, chunks []Chunk) error {
	texts := make([]string, len(chunks))
	for i, c := range chunks {
		texts[i] = c.Text
		if c.Entry == 0 && c.Label != "" {
			texts[i] = c.Label + "\n" + c.Text
		}
	}
	vectors, err := m.embed(ctx, meter.Bill{User: payer, Background: true}, texts, false)
	if err != nil {
		return err
	}
	return m.DB.WriteUnsynced(ctx, locked(space, func(tx *store.Tx) error { return m.putVectors(tx, chunks, vectors) }))
}

// putVectors gives each vector a new id, by which catalogs notice it.
func (m *Memory) putVectors(tx *store.Tx, chunks []Chunk, vectors [][]float32) error {
	for i, c := range chunks {
		if err := tx.Exec(`DELETE FROM memory_vectors WHERE chunk = $1`, c.ID); err != nil {
			return err
		}
		err := tx.Exec(`INSERT INTO memory_vectors (chunk, space, model, stale, vector) SELECT id, space, $2, FALSE, $3 FROM memory_chunks WHERE id = $1`,
			c.ID, m.Embedder.Origin(), quantise(vectors[i]))
		if err != nil {
			return err
		}
	}
	return nil
}

// embed pays for vectors: of chunks in the background, else of a query.
func (m *Memory) embed(ctx context.Context, bill meter.Bill, texts []string, query bool) (vectors [][]float32, err error) {
	bill.Purpose = "embedding"
	order := meter.Order{Bill: bill, Provider: m.Embedder}
	for _, text := range texts {
		order.Input, order.MostInput = order.Input+len(text)/4+1, order.MostInput+len(text)+32
	}
	_, err = m.Meter.Pay(ctx, order, func(int) (usage chat.Usage, err error) {
		vectors, usage, err = m.Embedder.Embed(ctx, texts, query)
		return usage, err
	})
	return vectors, err
}

// embedQuery returns the zero vector where the search must do with words alone.
func (m *Memory) embedQuery(ctx context.Context, q Query) vector {
	if m.Embedder == nil {
		return vector{}
	}
	if class, _ := m.Embedder.Health(); class != "" {
		return vector{}
	}
	patient, cancel := context.WithTimeoutCause(ctx, queryPatience, errors.New("the embedding server is slow to answer"))
	defer cancel()
	vectors, err := m.embed(patient, meter.Bill{User: q.User, Background: q.Background}, []string{q.Text}, true)
	m.noteTrouble(ctx, q.Space, err)
	if err != nil {
		return vector{}
	}
	return newVector(quantise(vectors[0]))
}

// Trouble is why a space is searched without embeddings at present, or nil.
func (m *Memory) Trouble(space string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.trouble[space] == nil && m.Embedder != nil {
		if class, _ := m.Embedder.Health(); class != "" { // as another space's request showed
			return fmt.Errorf("%s: %s", m.Embedder.Name, class)
		}
	}
	return m.trouble[space]
}

func (m *Memory) noteTrouble(ctx context.Context, space string, err error) {
	if ctx.Err() != nil || errors.Is(err, store.ErrClaimed) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		delete(m.trouble, space)
		return
	}
	if m.trouble[space] == nil { // a server's error may quote the text, so it stays out of the log
		slog.Warn("embeddings are down, and memory is searched by keyword; /embeddings says why", "provider", m.Embedder.Name)
	}
	m.trouble[space] = err
}

// Rebuild has all vectors made again in the background, and returns the number of chunks. The old ones serve meanwhile.
func (m *Memory) Rebuild(ctx context.Context) (chunks int, err error) {
	if _, err := m.DB.Exec(ctx, `UPDATE memory_vectors SET stale = TRUE WHERE NOT stale`); err != nil {
		return 0, err
	}
	m.mu.Lock()
	for _, c := range m.catalogs {
		c.embedded.Store(0)
	}
	m.mu.Unlock()
	if err := m.changedAll(ctx); err != nil {
		return 0, err
	}
	return store.One(m.DB.Read(ctx), store.Column[int], `SELECT COUNT(*) FROM memory_chunks`)
}
