package memory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// thesaurus embeds "car" like "automobile" and "cat" like "feline". Model b has the two directions swapped.
func thesaurus(model, text string) ([]float32, error) {
	vector := []float32{0, 0, 0.1}
	for i, words := range [][2]string{{"car", "automobile"}, {"cat", "feline"}} {
		if strings.Contains(text, words[0]) || strings.Contains(text, words[1]) {
			vector[i] = 1
		}
	}
	if model == "b" {
		vector[0], vector[1] = vector[1], vector[0]
	}
	return vector, nil
}

func (f *fixture) embedAll() {
	f.t.Helper()
	must(f.t, f.tryToEmbed())
}

// tryToEmbed does at once what Run would.
func (f *fixture) tryToEmbed() error {
	for {
		if more, err := f.embedSome(f.t.Context(), f.call.Space); !more || err != nil {
			return err
		}
	}
}

func TestVectorsOfDifferentModelsAreNeverCompared(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		server := modeltest.New(t, modeltest.Embedder(thesaurus))
		f = f.embedding(server, "a", 0)
		f.save("my car")
		f.embedAll()
		f.finds("automobile", "my car")
		f.save("my cat")
		f.embedAll()
		f.finds("feline", "my cat")
		f.member("bob").finds("feline")

		f = f.embedding(server, "b", 0)
		f.finds("automobile")
		f.finds("car", "my car")
		contains(t, f.statusText(), "Model: b\nProvider: openai\nWaiting: 2 chunks")
		f.embedAll()
		f.finds("automobile", "my car")
	})
}

func TestMemoryMovesToPostgreSQL(t *testing.T) {
	t.Parallel()
	server, to := modeltest.New(t, modeltest.Embedder(thesaurus)), storetest.OpenURL(t, storetest.PostgresURL(t))
	f := newFixture(t, storetest.Open(t)).embedding(server, "a", 0)
	f.save("my car")
	f.say("chat", time.Now(), "my bike")
	f.embedAll()
	_, err := store.Transfer(t.Context(), f.DB, to)
	must(t, err)
	f.DB = to
	f = f.embedding(server, "a", 0)
	f.save("my boat")
	f.finds("automobile", "my car")
	f.finds("bike", "my bike")
	f.finds("boat", "my boat")
}

func TestAModelThatChangesItsLengthUnderOneName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, storetest.Open(t)).embedding(modeltest.New(t, modeltest.Embedder(thesaurus)), "a", 0)
	f.save("my car")
	f.embedAll()
	f.embedding(modeltest.New(t), "a", 0).finds("car", "my car")
}

func TestKeywordsServeWhileEmbeddingsAreDown(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		f = f.embedding(modeltest.New(t, modeltest.Key("another key")), "a", 0)
		f.save("my car is blue")
		if f.tryToEmbed() == nil {
			t.Error("embedded with a wrong key")
		}
		f.finds("blue", "my car is blue")
		contains(t, f.statusText(), "Embeddings are down, so memory is searched by keyword: ")
	})
}

func TestOldVectorsServeDuringARebuild(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		var embedded atomic.Int32
		f = f.embedding(modeltest.New(t, modeltest.Embedder(func(model, text string) ([]float32, error) {
			if strings.HasPrefix(text, "my") {
				embedded.Add(1)
			}
			return thesaurus(model, text)
		})), "a", 0)
		for _, note := range []string{"my car", "my cat"} {
			f.save(note)
			f.embedAll()
		}
		if chunks, err := f.Rebuild(t.Context()); chunks != 2 || embedded.Load() != 2 {
			t.Fatalf("%d chunks, %d embedded, %v", chunks, embedded.Load(), err)
		}
		contains(t, f.statusText(), "Waiting: 2 chunks")
		f.finds("automobile", "my car")
		f.embedAll()
		f.finds("automobile", "my car")
		if status := f.statusText(); embedded.Load() != 4 || strings.Contains(status, "Waiting") {
			t.Errorf("%d embedded; %s", embedded.Load(), status)
		}
	})
}

func TestEmbeddingStopsAtTheBackgroundCap(t *testing.T) {
	t.Parallel()
	server := modeltest.New(t)
	f := newFixture(t, storetest.Open(t)).embedding(server, "a", 10_000)
	f.save(strings.Repeat("costly ", 100))
	if err := f.tryToEmbed(); !errors.Is(err, chat.OverSpent) || server.Usage().Input != 0 {
		t.Errorf("got %v after %d tokens", err, server.Usage().Input)
	}
}

func TestRunCatchesUpAfterAFailureButNotForGuests(t *testing.T) {
	t.Parallel()
	var failed atomic.Bool
	f := newFixture(t, storetest.Open(t)).embedding(modeltest.New(t, modeltest.Embedder(func(model, text string) ([]float32, error) {
		if !failed.Swap(true) {
			return nil, errors.New("loading the model")
		}
		return thesaurus(model, text)
	})), "a", 0)
	guest := f.member("guest")
	f.exec(`UPDATE users SET rank = $1 WHERE id = 'guest'`, int(chat.Guest))
	guest.say("theirs", time.Now(), "hello")
	for i := range embedBatch + 1 {
		f.say("chat", time.Now(), fmt.Sprint("message ", i))
	}
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { f.Run(ctx) })
	for f.count("memory_vectors") <= embedBatch || f.Trouble(f.call.Space) != nil {
		must(t, ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
	if chunks := f.count("memory_chunks"); chunks != embedBatch+1 {
		t.Errorf("%d chunks", chunks)
	}
}
