package memory

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/meter"
	"claw/internal/model/modeltest"
	"claw/internal/model/providers"
	"claw/internal/store"
	"claw/internal/store/storetest"
	"claw/internal/workspace"
)

// A fixture is the owner's view of a memory.
type fixture struct {
	*Memory
	t    *testing.T
	call action.Call
}

func newFixture(t *testing.T, db *store.DB) *fixture {
	directory, err := access.Open(t.Context(), db, "Alice")
	must(t, err)
	owner, err := directory.User(t.Context(), directory.OwnerID())
	must(t, err)
	m := New(Options{DB: db, Spaces: workspace.Spaces{Top: t.TempDir(), Limit: func(chat.User) int64 { return config.Unlimited }}, Directory: directory})
	return &fixture{m, t, action.Call{User: owner, Space: owner.ID, Conversation: "now"}}
}

func both(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, db *store.DB) { test(t, newFixture(t, db)) })
}

// restarted is another gateway's view of the same data.
func (f *fixture) restarted() *fixture { return &fixture{New(f.Options), f.t, f.call} }

// embedding is restarted with a model of the stand-in, at a price in US$ per million tokens.
func (f *fixture) embedding(server *modeltest.Server, model string, price float64) *fixture {
	cfg, err := config.Load(f.t.TempDir())
	must(f.t, err)
	cfg.Providers = map[string]*config.Provider{"embed": {
		API: "openai", Model: model, BaseURL: server.BaseURL("openai"), APIKey: "stand-in-key", PriceIn: &price, PriceOut: new(0.0),
	}}
	chain, err := providers.New(cfg)
	must(f.t, err)
	next := f.restarted()
	next.Embedder = chain.Get("embed")
	next.Meter, err = meter.New(f.t.Context(), f.DB, cfg)
	must(f.t, err)
	return next
}

func (f *fixture) member(name string) *fixture {
	user := chat.User{ID: name, Name: name, Rank: chat.Member}
	must(f.t, f.DB.Write(f.t.Context(), func(tx *store.Tx) error { return f.Directory.Create(tx, user) }))
	return &fixture{f.Memory, f.t, action.Call{User: user, Space: user.ID}}
}

func (f *fixture) exec(query string, args ...any) {
	f.t.Helper()
	_, err := f.DB.Exec(f.t.Context(), query, args...)
	must(f.t, err)
}

func (f *fixture) count(table string) int {
	n, err := store.One(f.DB.Read(f.t.Context()), store.Column[int], `SELECT COUNT(*) FROM `+table)
	must(f.t, err)
	return n
}

// say logs the user's messages.
func (f *fixture) say(conversation string, at time.Time, messages ...string) {
	must(f.t, f.DB.Write(f.t.Context(), func(tx *store.Tx) (err error) {
		for i := 0; i < len(messages) && err == nil; i++ {
			err = tx.Exec(`INSERT INTO log (conversation, space, kind, text, detail, created_at) VALUES ($1, $2, 'user', $3, '{}', $4)`,
				conversation, f.call.Space, messages[i], at.UnixMilli())
		}
		return err
	}))
}

func (f *fixture) path(name string) string { return filepath.Join(f.Spaces.Dir(f.call.Space), name) }

func (f *fixture) put(name, content string) {
	must(f.t, f.Spaces.Write(f.call.Space, name, strings.NewReader(content)))
}

func (f *fixture) file(name string) string {
	content, err := os.ReadFile(f.path(name))
	must(f.t, err)
	return string(content)
}

func (f *fixture) save(note string) Chunk {
	f.t.Helper()
	saved, err := f.Save(f.t.Context(), f.call.Space, note)
	must(f.t, err)
	return saved
}

func (f *fixture) forget(id int64) error {
	_, err := f.Forget(f.t.Context(), f.call.Space, id)
	return err
}

func (f *fixture) search(query string) []Chunk {
	f.t.Helper()
	found, err := f.Search(f.t.Context(), Query{Space: f.call.Space, User: f.call.User, Text: query})
	must(f.t, err)
	return found
}

// finds wants a query's results to begin with these texts or, given none, to be empty.
func (f *fixture) finds(query string, want ...string) {
	f.t.Helper()
	var got []string
	for _, c := range f.search(query) {
		got = append(got, c.Text)
	}
	if len(want) == 0 && len(got) > 0 || !slices.Equal(got[:min(len(got), len(want))], want) {
		f.t.Errorf("%q finds %q, want %q", query, got, want)
	}
}

func (f *fixture) statusText() string {
	status, err := f.status(f.t.Context(), &f.call)
	must(f.t, err)
	return status
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}
