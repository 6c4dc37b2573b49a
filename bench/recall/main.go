// Recall measures how much of the evidence for LoCoMo's questions Claw's memory finds.
//
//	go run ./bench/recall [-budget TOKENS] [-embed URL [-api ollama] [-model NAME]] FILE
//
// Each conversation becomes the transcript of a space of its own, a turn being
// the message "Speaker: text". Each question is put, as it stands, to the search
// behind the memory tool. Results count in rank order until the next would pass
// the budget, at four bytes a token. A question scores the share of its evidence
// turns whose whole text is in the results. The mean is printed last.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/access"
	"claw/internal/clock"
	"claw/internal/config"
	"claw/internal/feature/memory"
	"claw/internal/meter"
	"claw/internal/model/providers"
	"claw/internal/store"
	"claw/internal/text"
	"claw/internal/workspace"
)

func main() {
	log.SetFlags(0)
	embed := config.Provider{PriceIn: new(0.0), PriceOut: new(0.0), APIKey: os.Getenv("EMBED_API_KEY")}
	budget := flag.Int("budget", 4000, "`tokens` of results for each question")
	flag.StringVar(&embed.BaseURL, "embed", "", "base `URL` of an embedding server, such as http://127.0.0.1:8080/v1; without it, full text alone")
	flag.StringVar(&embed.API, "api", "openai", "its API: openai (llama.cpp too), ollama or gemini; a key is read from EMBED_API_KEY")
	flag.StringVar(&embed.Model, "model", "all-minilm", "its model")
	if flag.Parse(); flag.NArg() != 1 || *budget < 1 {
		log.Print("usage: recall [flags] FILE")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, flag.Arg(0), *budget, embed); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, path string, budget int, embed config.Provider) error {
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var samples []sample
	if err := json.Unmarshal([]byte(text.Decode(file)), &samples); err != nil {
		return fmt.Errorf("%s is not in LoCoMo's format: %w", path, err)
	}
	home, err := os.MkdirTemp("", "claw-recall")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	db, err := store.Open(ctx, "", filepath.Join(home, "claw.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	m, err := newMemory(ctx, db, home, embed)
	if err != nil {
		return err
	}

	if m.Embedder != nil {
		running, stop := context.WithCancel(ctx)
		var embedding sync.WaitGroup
		embedding.Go(func() { m.Run(running) })
		defer embedding.Wait()
		defer stop()
	}
	return report(ctx, out, m, samples, budget)
}

func report(ctx context.Context, out io.Writer, m *memory.Memory, samples []sample, budget int) error {
	var all []float64
	byCategory := map[int][]float64{}
	for i, s := range samples {
		space := fmt.Sprint("conversation-", i+1)
		scores, err := measure(ctx, m, space, s, budget)
		if err != nil {
			return fmt.Errorf("%s: %w", space, err)
		}
		fmt.Fprintf(out, "%s: %.4f (%d questions)\n", space, mean(scores), len(scores))
		for j, q := range s.QA {
			all, byCategory[q.Category] = append(all, scores[j]), append(byCategory[q.Category], scores[j])
		}
	}
	if len(all) == 0 {
		return errors.New("the file holds no questions")
	}
	for _, category := range slices.Sorted(maps.Keys(byCategory)) {
		fmt.Fprintf(out, "category %d: %.4f (%d questions)\n", category, mean(byCategory[category]), len(byCategory[category]))
	}
	_, err := fmt.Fprintf(out, "mean evidence recall: %.4f\n", mean(all))
	return err
}

func newMemory(ctx context.Context, db *store.DB, home string, embed config.Provider) (*memory.Memory, error) {
	options := memory.Options{DB: db, Spaces: workspace.Spaces{Top: filepath.Join(home, "workspaces")}}
	if embed.BaseURL == "" {
		return memory.New(options), nil
	}
	cfg := &config.Config{Providers: map[string]*config.Provider{"embed": &embed}}
	chain, err := providers.New(cfg)
	if err != nil {
		return nil, err
	}
	options.Embedder = chain.Get("embed")
	if options.Directory, err = access.Open(ctx, db, "owner"); err != nil {
		return nil, err
	}
	options.Meter, err = meter.New(ctx, db, cfg)
	return memory.New(options), err
}

// measure loads a conversation, and scores each of its questions.
func measure(ctx context.Context, m *memory.Memory, space string, s sample, budget int) (scores []float64, err error) {
	turns, err := s.turns()
	if err != nil {
		return nil, err
	}
	entries := make([]int64, len(turns))
	err = m.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < len(turns) && err == nil; i++ {
			entries[i], err = store.One(tx, store.Column[int64], `INSERT INTO log (conversation, space, kind, text, detail, created_at)
				VALUES ($1, $1, 'user', $2, '{}', $3) RETURNING id`, space, turns[i].message(), store.Time(&turns[i].at))
		}
		return err
	})
	query := memory.Query{Space: space, Budget: budget}
	if err == nil && m.Embedder != nil && len(turns) > 0 {
		if query.User, err = m.Directory.User(ctx, m.Directory.OwnerID()); err == nil {
			err = awaitVectors(ctx, m, space)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, q := range s.QA {
		query.Text = q.Question
		results, err := m.Search(ctx, query)
		if err = cmp.Or(err, m.Trouble(space)); err != nil { // a search that fell back on words would falsify the figure
			return nil, err
		}
		texts, room := map[int64]string{}, 4*budget
		for _, chunk := range results {
			if room -= len(chunk.Text); room >= 0 {
				texts[chunk.Entry] = chunk.Text
			}
		}
		found := map[string]bool{}
		for i, t := range turns {
			found[t.ID] = texts[entries[i]] == strings.TrimSpace(t.message())
		}
		scores = append(scores, q.recall(found))
	}
	return scores, nil
}

// awaitVectors waits until the background has embedded all of a space, or has failed to.
func awaitVectors(ctx context.Context, m *memory.Memory, space string) error {
	m.Changed(space)
	for clock.Sleep(ctx, 100*time.Millisecond) {
		done, err := store.One(m.DB.Read(ctx), store.Column[bool], `SELECT COUNT(*) > 0 AND COUNT(*) = COUNT(v.id)
			FROM memory_chunks c LEFT JOIN memory_vectors v ON v.chunk = c.id WHERE c.space = $1`, space)
		if err = cmp.Or(err, m.Trouble(space)); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

func mean(scores []float64) (sum float64) {
	for _, score := range scores {
		sum += score
	}
	return sum / float64(max(len(scores), 1))
}
