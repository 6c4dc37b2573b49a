package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

const (
	// DefaultBudget is the size of a search's results, in tokens of four bytes.
	DefaultBudget = 2000
	maxQuery      = 4000 // bytes
	maxResults    = 400
)

// A Query is a question to a space's memory.
type Query struct {
	Space  string
	User   chat.User // pays for its embedding, and gives "yesterday" its time zone
	Text   string
	Budget int // 0 for DefaultBudget
	// Background bills its embedding to the budget for background work.
	Background bool

	except int64 // an entry of the log to leave out
}

// Search returns the chunks that best answer a query, best first, until the next would pass the budget.
func (m *Memory) Search(ctx context.Context, q Query) (found []Chunk, err error) {
	q.Text = strings.TrimSpace(q.Text)
	if q.Text == "" {
		return nil, errors.New("the query is empty")
	} else if len(q.Text) > maxQuery {
		return nil, fmt.Errorf("a query holds at most %d bytes", maxQuery)
	}
	meaning := m.embedQuery(ctx, q)
	err = m.current(ctx, q.Space, func(c *catalog) error {
		for {
			ids, err := m.rank(m.DB.Read(ctx), c, q, meaning)
			if err != nil {
				return err
			}
			found, err = m.fetch(m.DB.Read(ctx), ids)
			if err != nil || len(found) == len(ids) {
				return err
			}
			c.contents = contents{} // some have been deleted since they were loaded
		}
	})
	return found, err
}

func (m *Memory) rank(r store.Reader, c *catalog, q Query, meaning vector) (ids []int64, err error) {
	if meaning.bytes != nil {
		err = c.loadVectors(r, m.Embedder.Origin())
	} else {
		err = c.load(r)
	}
	if err != nil {
		return nil, err
	}
	ranking := newRanking(c, q.except)
	said := words(q.Text)
	asked := slices.Compact(slices.Sorted(slices.Values(terms(said))))
	for _, term := range asked {
		places, err := m.occurrences(r, c, term)
		if err != nil {
			return nil, err
		}
		ranking.addTerm(places)
	}
	ranking.addMeaning(meaning)
	ranking.weigh(said, asked, time.Now().In(q.User.Location()))

	room := 4 * cmp.Or(q.Budget, DefaultBudget)
	for _, place := range ranking.best(maxResults) {
		room -= int(c.cards[place].size)
		if room < 0 {
			break
		}
		ids = append(ids, c.cards[place].id)
	}
	return ids, nil
}

// occurrences returns the places of the cards that hold a term, then of those that hold it twice, and so on.
func (m *Memory) occurrences(r store.Reader, c *catalog, term string) (places [maxRepeats][]int, err error) {
	query := `SELECT COALESCE(group_concat(rowid, ' '), '') FROM memory_search WHERE memory_search MATCH $1`
	if m.DB.Postgres() {
		query = `SELECT COALESCE(string_agg(id::text, ' '), '') FROM memory_chunks WHERE search @@ $1::text::tsquery`
	}
	for i := range places {
		ids, err := store.One(r, store.Column[string], query, token(c.space, term, i+1))
		if err != nil || ids == "" {
			return places, err
		}
		for field := range strings.FieldsSeq(ids) {
			id, _ := strconv.ParseInt(field, 10, 64) // the database wrote it
			if place, ok := c.find(id); ok {
				places[i] = append(places[i], place)
			}
		}
	}
	return places, nil
}

// fetch reads those of the chunks that still exist, in the order given.
func (m *Memory) fetch(r store.Reader, ids []int64) ([]Chunk, error) {
	query := selectChunks + `WHERE id IN (SELECT value FROM json_each($1))`
	if m.DB.Postgres() {
		query = selectChunks + `WHERE id = ANY (ARRAY(SELECT json_array_elements_text($1::text::json)::bigint))`
	}
	chunks, err := store.All(r, chunkFields, query, store.JSON(append([]int64{}, ids...)))
	slices.SortFunc(chunks, func(a, b Chunk) int { return slices.Index(ids, a.ID) - slices.Index(ids, b.ID) })
	return chunks, err
}
