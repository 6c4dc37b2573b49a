// Package telegramtest is a stand-in for Telegram's Bot API, for tests and
// benchmarks. It refuses what Telegram refuses, and keeps an update until a
// poll confirms it. It shares no code with the channel that it checks.
//
//	tg := telegramtest.New()
//	defer tg.Close()
//	// Start a gateway with tg.Config(), or with tg.URL and telegramtest.Token.
//	tg.Say(7, "hello")
//	reply, err := tg.Next(ctx, 7)
package telegramtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"

	"claw/internal/config"
)

// The one bot that the server knows.
const (
	BotID    = 123456
	Token    = "123456:stand-in-secret-000000000000000000"
	Username = "claw_test_bot"
)

// An Object is a JSON object of the Bot API.
type Object = map[string]any

// A Server is the Bot API on a loopback port.
type Server struct {
	URL  string
	http *httptest.Server

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced at every change
	closed   bool
	revoked  bool
	webhook  bool
	lastID   int64    // of updates and messages alike
	pending  []Object // updates that no poll has confirmed
	poller   int      // counts the polls; only the newest may wait
	chats    map[int64]*chatState
	files    map[string][]byte
	calls    map[string][]Call
	failures map[string][]*Error
	hook     Hook
}

// A Call is one request of the bot.
type Call struct {
	Method string
	// Params holds strings as they are and other values as JSON. An uploaded file is its content.
	Params   map[string]string
	FileName string
}

// Int is a numeric parameter, or 0.
func (c Call) Int(key string) int64 {
	n, _ := strconv.ParseInt(c.Params[key], 10, 64)
	return n
}

// An Error is a refusal in the Bot API's form.
type Error struct {
	Code        int
	Description string
	Parameters  Object
}

// BadRequest is a refusal with code 400.
func BadRequest(format string, args ...any) *Error {
	return &Error{Code: http.StatusBadRequest, Description: "Bad Request: " + fmt.Sprintf(format, args...)}
}

// Flood is the refusal that asks the bot to wait.
func Flood(seconds int) *Error {
	return &Error{http.StatusTooManyRequests, fmt.Sprintf("Too Many Requests: retry after %d", seconds), Object{"retry_after": seconds}}
}

// Conflict is the refusal of a poll that another has pushed aside.
func Conflict() *Error {
	return &Error{Code: http.StatusConflict, Description: "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"}
}

// A Hook stands between the bot and the server. It may block before or after
// it calls serve, or leave it out. The bot gets the error that it returns.
// ctx ends when the bot hangs up.
type Hook func(ctx context.Context, call Call, serve func() *Error) *Error

// New starts a server.
func New() *Server {
	s := &Server{
		changed: make(chan struct{}), chats: map[int64]*chatState{}, files: map[string][]byte{},
		calls: map[string][]Call{}, failures: map[string][]*Error{},
	}
	s.http = httptest.NewServer(http.HandlerFunc(s.serveHTTP))
	s.URL = s.http.URL
	return s
}

// Close ends the polls and stops the server.
func (s *Server) Close() {
	s.change(func() { s.closed = true })
	s.http.CloseClientConnections()
	s.http.Close()
}

// Config points a channel at the server, without pacing.
func (s *Server) Config() config.Telegram { return config.Telegram{BotToken: Token, APIURL: s.URL} }

// Intercept sends every further call through a hook, or through none if it is nil.
func (s *Server) Intercept(hook Hook) { s.change(func() { s.hook = hook }) }

// Fail refuses the next calls of a method, one for each error.
func (s *Server) Fail(method string, refusals ...*Error) {
	s.change(func() { s.failures[method] = append(s.failures[method], refusals...) })
}

// Revoke makes the token worthless, also for a poll that is waiting.
func (s *Server) Revoke() { s.change(func() { s.revoked = true }) }

// SetWebhook refuses polls until the bot deletes the webhook.
func (s *Server) SetWebhook() { s.change(func() { s.webhook = true }) }

// Calls lists the calls of a method so far, refused ones included.
func (s *Server) Calls(method string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[method]
}

// Wait returns once done, which may call the server's methods, is true.
func (s *Server) Wait(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Server) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if id, ok := strings.CutPrefix(r.URL.Path, "/file/bot"+Token+"/files/"); ok {
		s.mu.Lock()
		content, found := s.files[id]
		s.mu.Unlock()
		if !found {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(content)
		return
	}
	result, refusal := s.serveCall(r)
	answer := Object{"ok": true, "result": result}
	w.Header().Set("Content-Type", "application/json")
	if refusal != nil {
		answer = Object{"ok": false, "error_code": refusal.Code, "description": refusal.Description, "parameters": refusal.Parameters}
		w.WriteHeader(refusal.Code)
	}
	_ = json.NewEncoder(w).Encode(answer) // the bot may have hung up
}

func unauthorized() *Error { return &Error{Code: http.StatusUnauthorized, Description: "Unauthorized"} }

func (s *Server) serveCall(r *http.Request) (result any, refusal *Error) {
	token, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/bot"), "/")
	call, err := readCall(method, r)
	if err != nil {
		return nil, BadRequest("%v", err)
	}
	var hook Hook
	s.change(func() {
		s.calls[method], hook = append(s.calls[method], call), s.hook
		if token != Token || s.revoked {
			refusal = unauthorized()
		} else if queued := s.failures[method]; len(queued) > 0 {
			refusal, s.failures[method] = queued[0], queued[1:]
		}
	})
	if refusal != nil {
		return nil, refusal
	}
	serve := func() (refusal *Error) {
		if method == "getUpdates" {
			result, refusal = s.poll(r.Context(), call)
		} else {
			s.change(func() { result, refusal = s.carryOut(call) })
		}
		return refusal
	}
	if hook != nil {
		refusal = hook(r.Context(), call, serve)
	} else {
		refusal = serve()
	}
	return result, refusal
}

func readCall(method string, r *http.Request) (Call, error) {
	call := Call{Method: method, Params: map[string]string{}}
	for key, values := range r.URL.Query() {
		call.Params[key] = values[0]
	}
	if form, err := r.MultipartReader(); err == nil {
		for {
			part, err := form.NextPart()
			if errors.Is(err, io.EOF) {
				return call, nil
			} else if err != nil {
				return call, err
			}
			content, err := io.ReadAll(part)
			if err != nil {
				return call, err
			}
			call.Params[part.FormName()] = string(content)
			call.FileName += part.FileName()
		}
	}
	body, err := io.ReadAll(r.Body) // to its end, or a hang-up goes unnoticed
	if err != nil || len(body) == 0 {
		return call, err
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(body, &fields)
	for key, raw := range fields {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		call.Params[key] = value
	}
	return call, err
}
