package providers_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/model/modeltest"
	"claw/internal/model/providers"
)

func chainOf(t testing.TB, toml string) *model.Chain {
	t.Helper()
	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, "config.toml"), []byte(toml), 0o600))
	cfg, err := config.Load(home)
	must(t, err)
	chain, err := providers.New(cfg)
	must(t, err)
	return chain
}

// standIn starts a stand-in that must reject nothing, and returns a provider on it.
func standIn(t testing.TB, api string, options ...modeltest.Option) (*modeltest.Server, *model.Provider) {
	s := modeltest.New(t, options...)
	t.Cleanup(func() {
		if rejected := s.Rejected(); len(rejected) > 0 {
			t.Errorf("rejected: %q", rejected)
		}
	})
	return s, chainOf(t, s.Config("main", api)).Get("main")
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			test(t, api)
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func user(text string) *model.Message { return &model.Message{Role: model.User, Text: text} }

func request(log ...*model.Message) *model.Request {
	return &model.Request{
		System: "Be brief.", Messages: log, MaxTokens: 1000, CacheKey: "chat",
		Tools: []model.Tool{{Name: "read", Description: "Read a file.", Schema: []byte(`{"type":"object","properties":{"path":{"type":"string"}}}`)}},
	}
}

// ask returns the response to a log, and the text that was streamed.
func ask(t testing.TB, p *model.Provider, log ...*model.Message) (model.Response, string, error) {
	var streamed strings.Builder
	resp, err := p.Stream(t.Context(), request(log...), func(piece string) { streamed.WriteString(piece) })
	return resp, streamed.String(), err
}

// results answers each call of a message with the text.
func results(m *model.Message, text string) *model.Message {
	answer := &model.Message{Role: model.ToolRole}
	for _, call := range m.Calls {
		answer.Results = append(answer.Results, model.Result{CallID: call.ID, Text: text})
	}
	return answer
}

func failure(t testing.TB, err error) *model.Error {
	t.Helper()
	e, ok := errors.AsType[*model.Error](err)
	if !ok {
		t.Fatalf("got %v, want a *model.Error", err)
	}
	return e
}

// closedPort is a loopback address that refuses connections. It is the near end
// of an open connection, so no other test can come to listen there.
func closedPort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return "http://" + conn.LocalAddr().String()
}

var pixel = model.Image{MIME: "image/png", Data: []byte("\x89PNG\r\n\x1a\n")}

func images(r modeltest.Request) (n int) {
	for _, m := range r.Messages {
		n += len(m.Images)
	}
	return n
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i] * b[i])
	}
	return sum
}

// chatty thinks, makes two calls for each question, and then answers.
func chatty(r modeltest.Request) modeltest.Reply {
	if r.LastResults() != nil {
		return modeltest.Reply{Reasoning: "I ponder the results.", Text: strings.Repeat("An answer. ", 20)}
	}
	return modeltest.Reply{Reasoning: "I ponder.", Signed: true, Calls: []modeltest.Call{{Name: "read", Args: `{"path": "a"}`}, {Name: "read"}}}
}

// converse has some turns with a model, and returns the log.
func converse(t testing.TB, p *model.Provider, turns int) (log []*model.Message) {
	for turn := range turns {
		log = append(log, user(fmt.Sprint("Question ", turn)))
		for log[len(log)-1].Role != model.Assistant {
			resp, _, err := ask(t, p, log...)
			must(t, err)
			if log = append(log, resp.Message); resp.Message.Calls != nil {
				log = append(log, results(resp.Message, "Some file."))
			}
		}
	}
	return log
}
