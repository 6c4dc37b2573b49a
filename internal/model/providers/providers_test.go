package providers_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/modeltest"
	"claw/internal/model/ollama"
	"claw/internal/model/providers"
)

// bare is a computer with no keys, and Ollama's address as given.
func bare(t *testing.T, ollamaHost string) {
	for _, vendor := range []string{"ANTHROPIC", "OPENAI", "GEMINI", "OPENROUTER"} {
		t.Setenv(vendor+"_API_KEY", "")
	}
	t.Setenv("OLLAMA_HOST", ollamaHost)
}

func TestTheFirstKeyThatIsSetWinsAndItsModelIsInTheTable(t *testing.T) {
	bare(t, closedPort(t))
	for _, c := range [][2]string{{"OPENROUTER", "openai"}, {"GEMINI", "gemini"}, {"OPENAI", "openai-responses"}, {"ANTHROPIC", "anthropic"}} {
		t.Setenv(c[0]+"_API_KEY", "some-key")
		p := chainOf(t, "").First("")
		// Asked at a port of our own, so that a model missing from the table cannot lead to a real request.
		info := infoOf(t, p.API, p.ID, closedPort(t), "")
		if p.API != c[1] || info.Window != 200_000 || info.In > 2*chat.Dollar {
			t.Errorf("%s: %s %s, %+v", c[0], p.API, p.ID, info)
		}
	}
}

// A headerSink keeps a request's headers, and sends it nowhere.
type headerSink struct{ http.Header }

func (s *headerSink) RoundTrip(r *http.Request) (*http.Response, error) {
	s.Header = r.Header
	return nil, errors.ErrUnsupported
}

func TestAKeyFromTheEnvironmentIsSentWithItsWorkspace(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "some-key")
	t.Setenv("ANTHROPIC_WORKSPACE_ID", " wrkspc_1\r")
	var sent headerSink
	chain, err := providers.Discover(&http.Client{Transport: &sent})
	must(t, err)
	if _, _, err := ask(t, chain.First(""), user("hi")); sent.Get("Anthropic-Workspace-Id") != "wrkspc_1" {
		t.Errorf("sent %v: %v", sent.Header, err)
	}
}

func TestAnOllamaThatGetsItsModelsLaterIsFound(t *testing.T) {
	var current atomic.Pointer[modeltest.Server]
	current.Store(modeltest.New(t, modeltest.Installed("nomic-embed-text")))
	var asked atomic.Int32
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		asked.Add(1)
		r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(current.Load().URL, "http://")
	}})
	defer front.Close()
	bare(t, strings.TrimPrefix(front.URL, "http://"))

	chain := chainOf(t, "")
	if asked.Load() != 0 {
		t.Error("New made a request")
	}
	hello := func(p *model.Provider) error { _, _, err := ask(t, p, user("hi")); return err }
	if err := chain.Do(t.Context(), "", hello); !errors.Is(err, model.ErrNoModel) || chain.First("") != nil {
		t.Fatal(err)
	}
	current.Store(modeltest.New(t, modeltest.Installed("nomic-embed-text", "old-notools", "qwen-vision")))
	must(t, chain.Do(t.Context(), "", hello))
	p := chain.First("")
	if info := p.Info(t.Context()); p.ID != "qwen-vision" || info != (model.Info{Window: 16384, MaxOutput: 4096, Vision: true}) {
		t.Errorf("%s: %+v", p.ID, info)
	}
}

func TestOllamaHostIsReadAsOllamaReadsIt(t *testing.T) {
	for host, want := range map[string]string{
		"": "http://127.0.0.1:11434", "0.0.0.0": "http://127.0.0.1:11434", ":99": "http://127.0.0.1:99", "box": "http://box:11434",
		" box:1/ ": "http://box:1", "https://box": "https://box", "::1": "http://[::1]:11434", "box/ollama": "http://box:11434/ollama",
	} {
		if got := ollama.Address(host); got != want {
			t.Errorf("%q: got %s, want %s", host, got, want)
		}
	}
}

func TestGuessKnowsAKeyByItsStart(t *testing.T) {
	tail := strings.Repeat("x", 40)
	for key, api := range map[string]string{
		" sk-ant-" + tail + "\r\n": "anthropic", "sk-proj-" + tail: "openai-responses", "sk-or-v1-" + tail: "openai",
		"AIza" + tail: "gemini", "AQ." + tail: "gemini",
		"sk-" + tail[:32]: "", "sk-ant-": "", "sk-ant- is what it starts with": "", tail: "",
	} {
		if p, ok := providers.Guess(key); p.API != api || ok != (api != "") || ok && p.APIKey != strings.TrimSpace(key) {
			t.Errorf("%q: %+v", key, p)
		}
	}
}

func infoOf(t *testing.T, api, id, url, more string) model.Info {
	return chainOf(t, fmt.Sprintf("[providers.p]\napi = %q\nmodel = %q\nbase_url = %q\n%s", api, id, url, more)).Get("p").Info(t.Context())
}

func price(in, out, read, write float64) model.Price {
	return model.Price{In: chat.USD(in), Out: chat.USD(out), CacheRead: chat.USD(read), CacheWrite: chat.USD(write)}
}

func TestInfoComesFromTheConfigThenTheTableThenTheServer(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		fmt.Fprint(w, map[string]string{
			"/v1/models/new": `{"max_input_tokens":64000,"max_tokens":4000}`, "/v1beta/models/new": `{"inputTokenLimit":32000,"outputTokenLimit":2000}`,
			"/v1/models": `{"data":[{"id":"x","owned_by":"llamacpp"}]}`, "/props": `{"default_generation_settings":{"n_ctx":4096}}`,
			"/vllm/models": `{"data":[{"id":"other","max_model_len":1},{"id":"new","max_model_len":40000}]}`,
		}[r.URL.Path])
	}))
	defer server.Close()
	for _, c := range []struct {
		api, id, path, more string
		window, output      int
		price               model.Price
		requests            int32
	}{
		{"anthropic", "claude-haiku-4-5", "", "", 200_000, 50_000, price(1, 5, 0.1, 1.25), 0},
		{"openai", "anthropic/claude-haiku-5.5", "", "", 100_000, 25_000, price(0.1, 0.5, 0.01, 0.125), 0},
		{"anthropic", "claude-haiku-5-5", "", "context_tokens = 1000000", 1_000_000, 128_000, price(0.5, 2.5, 0.05, 0.625), 0},
		{"anthropic", "new", "", "context_tokens = 8000\nprice_in = 3.0\nprice_out = 15.0", 8000, 2000, price(3, 15, 0.3, 3.75), 0},
		{"openai", "new", "", "context_tokens = 80000\nmax_output_tokens = 99\nprice_in = 0.0\nprice_out = 0.0", 80_000, 99, model.Price{}, 0},
		{"ollama", "gpt-4o", "", "context_tokens = 64000", 64_000, 8192, model.Price{}, 0},
		{"anthropic", "new", "/v1", "", 64_000, 4000, price(15, 75, 1.5, 18.75), 1},
		{"gemini", "models/new", "", "", 32_000, 2000, price(15, 75, 1.5, 15), 1},
		{"openai", "new", "/v1", "", 4096, 1024, price(15, 75, 7.5, 18.75), 2},
		{"openai", "new", "/vllm", "", 40_000, 8192, price(15, 75, 7.5, 18.75), 1},
		{"openai", "new", "/silent", "", 128_000, 8192, price(15, 75, 7.5, 18.75), 1},
	} {
		asked.Store(0)
		info := infoOf(t, c.api, c.id, server.URL+c.path, c.more)
		if info.Window != c.window || info.MaxOutput != c.output || info.Price != c.price || asked.Load() != c.requests {
			t.Errorf("%+v: got %+v after %d requests", c, info, asked.Load())
		}
	}
}

func TestEveryRowOfTheTableCanBeRead(t *testing.T) {
	table, err := os.ReadFile("known.tsv")
	must(t, err)
	for line := range strings.Lines(string(table)) {
		if id, _, _ := strings.Cut(line, "\t"); id[0] != '#' {
			// The Responses API has no server to ask.
			info := infoOf(t, "openai-responses", id, "", "")
			if info.Price == price(15, 75, 1.5, 18.75) || info.CacheRead <= 0 || info.CacheRead > info.In || info.CacheWrite < info.In {
				t.Errorf("%s: %+v", id, info)
			}
		}
	}
}

func TestARedirectDoesNotCarryTheKeyElsewhere(t *testing.T) {
	s := modeltest.New(t)
	front := httptest.NewServer(http.RedirectHandler(s.URL+"/v1/messages", http.StatusTemporaryRedirect))
	defer front.Close()
	_, _, err := ask(t, chainOf(t, strings.Replace(s.Config("main", "anthropic"), s.URL, front.URL, 1)).Get("main"), user("hi"))
	if !strings.Contains(failure(t, err).Hint, "base_url") || len(s.Requests()) > 0 {
		t.Error(err)
	}
}
