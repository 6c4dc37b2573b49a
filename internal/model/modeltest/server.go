package modeltest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/chat"
)

type object = map[string]any

// A Server is a running stand-in.
type Server struct {
	URL string

	http      *httptest.Server
	script    func(Request) Reply
	window    int
	key       string
	workspace string
	forget    bool
	installed []string

	embedder func(modelID, text string) ([]float32, error)

	mu       sync.Mutex
	requests []Request
	rejected []string
	usage    chat.Usage
	serial   int
	cache    map[[sha256.Size]byte]time.Time
}

// New starts a stand-in that stops when the test ends.
func New(t testing.TB, options ...Option) *Server {
	s := Start(options...)
	t.Cleanup(s.Close)
	return s
}

// Start starts a stand-in that the caller must close.
func Start(options ...Option) *Server {
	s := &Server{
		script: func(Request) Reply { return Text("ok") }, window: 200_000, key: "stand-in-key",
		cache:    map[[sha256.Size]byte]time.Time{},
		embedder: func(_, text string) ([]float32, error) { return Vector(text), nil },
	}
	for _, option := range options {
		option(s)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", s.serve("openai", completions{}))
	mux.Handle("POST /v1/responses", s.serve("openai-responses", responses{}))
	mux.HandleFunc("POST /v1/embeddings", s.openAIEmbeddings)
	mux.HandleFunc("POST /v1/audio/transcriptions", s.transcriptions)
	mux.Handle("POST /v1/messages", s.serve("anthropic", anthropic{}))
	mux.HandleFunc("POST /v1beta/models/{call}", s.geminiCall)
	mux.Handle("POST /api/chat", s.serve("ollama", ollama{}))
	mux.HandleFunc("POST /api/embed", s.ollamaEmbeddings)
	mux.HandleFunc("POST /api/show", s.ollamaShow)
	mux.HandleFunc("GET /api/tags", s.ollamaTags)
	s.http = httptest.NewServer(mux)
	s.URL = s.http.URL
	return s
}

// Close cuts all connections and stops the server.
func (s *Server) Close() {
	_ = s.http.Listener.Close() // first, or a client could come back and hang
	s.DropConnections()
	s.http.Close()
}

// DropConnections cuts all connections, idle ones too.
func (s *Server) DropConnections() { s.http.CloseClientConnections() }

// BaseURL is the base_url of a provider with this api.
func (s *Server) BaseURL(api string) string {
	if strings.HasPrefix(api, "openai") {
		return s.URL + "/v1"
	}
	return s.URL
}

// Config is the [providers.name] section for this server. The model's id is
// name too. It sets no price, so more keys can be appended.
func (s *Server) Config(name, api string) string {
	return fmt.Sprintf("[providers.%s]\napi = %q\nmodel = %q\nbase_url = %q\napi_key = %q\ncontext_tokens = %d\n",
		name, api, name, s.BaseURL(api), s.key, s.window)
}

// Requests lists the requests that reached the script, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Rejected says what was wrong with each malformed request. Overflows and wrong keys are not among them.
func (s *Server) Rejected() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.rejected)
}

// Usage is the sum of all usage that the server has reported.
func (s *Server) Usage() chat.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// An api is one service's way to read, refuse and answer.
type api interface {
	key(*http.Request) string
	// decode reads a request, with the checks that are this API's own.
	decode(*exchange) error
	// unpaired and overflow word those refusals.
	unpaired(id string) string
	overflow(tokens, window int) string
	failure(status int, message string) any
	answer(*exchange)
}

func (s *Server) serve(name string, a api) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		x := &exchange{server: s, w: w, http: r, Request: Request{Context: r.Context(), API: name, Body: body}, window: s.window}
		if !s.admit(w, r, a) {
			return
		}
		if err = a.decode(x); err == nil {
			err = x.check(a)
		}
		if err != nil {
			s.reject(w, name, a, err)
			return
		}
		if x.Usage.Prompt() == 0 {
			x.Usage.Input = x.size()
		}
		if size := x.Usage.Prompt(); size > x.window {
			writeJSON(w, http.StatusBadRequest, a.failure(http.StatusBadRequest, a.overflow(size, x.window)))
			return
		}
		s.locked(func() {
			if !s.forget {
				s.requests = append(s.requests, x.Request)
			}
		})
		x.reply = s.script(x.Request)
		if status := x.reply.Status; status != 0 {
			if wait := x.reply.RetryAfter; wait > 0 {
				w.Header().Set("Retry-After", strconv.FormatFloat(wait.Seconds(), 'f', -1, 64))
			}
			writeJSON(w, status, a.failure(status, cmp.Or(x.reply.Error, http.StatusText(status), "Overloaded")))
			return
		}
		x.prepare()
		a.answer(x)
	}
}

// admit checks the key, and like some real services repeats a wrong one.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, a api) bool {
	if a.key(r) != s.key {
		writeJSON(w, http.StatusUnauthorized, a.failure(http.StatusUnauthorized, "Incorrect API key provided: "+a.key(r)))
	}
	return a.key(r) == s.key
}

func (s *Server) reject(w http.ResponseWriter, name string, a api, err error) {
	s.locked(func() { s.rejected = append(s.rejected, name+": "+err.Error()) })
	writeJSON(w, http.StatusBadRequest, a.failure(http.StatusBadRequest, err.Error()))
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}
