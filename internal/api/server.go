// Package api serves /health and /cli/v1 over HTTP and WebSocket.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/meter"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Options are what a Server is made of.
type Options struct {
	Config  config.Server
	Gateway *gateway.Gateway
	Meter   *meter.Meter
	Version string
	// HomeSecret is the Beacon's.
	HomeSecret string
}

// A Server is the gateway's HTTP handler. Features add their routes to it.
type Server struct {
	Options
	// Sessions carries the chats of programs and browsers, and Console the owner's terminal.
	Sessions, Console *Hub
	// Ready says whether the gateway takes messages.
	Ready atomic.Bool
	// CodingAgent, if set, names the agent that answers a conversation in place of the model, or returns "".
	CodingAgent func(ctx context.Context, conversation string) string

	db        *store.DB
	directory *access.Directory
	mux       *http.ServeMux
	routes    []Route
}

// A Route is a pattern that the server answers, as http.ServeMux writes them.
type Route struct {
	Pattern string
	Open    bool // needs no token
}

// New returns a server with the core's routes, and adds its two channels to the gateway.
func New(options Options) *Server {
	s := &Server{Options: options, db: options.Gateway.DB, directory: options.Gateway.Directory, mux: http.NewServeMux()}
	s.Sessions, s.Console = newHub(s, "api"), newHub(s, ConsoleChannel)
	s.HandleOpen("GET /health", s.health)
	s.HandleOpen("POST "+protocol.Prefix+"/auth/refresh", s.refresh)
	s.Handle("GET "+protocol.Prefix+"/ws", s.chatSocket)
	return s
}

// A Caller is who sent a request.
type Caller struct {
	chat.User
	Token access.Token
}

// Handle adds a route for signed-in users. An error that is no *protocol.Problem is hidden from the client.
func (s *Server) Handle(pattern string, handle func(http.ResponseWriter, *http.Request, Caller) error) {
	s.add(Route{pattern, false}, func(w http.ResponseWriter, r *http.Request) error {
		caller, err := s.Authenticate(r)
		if err != nil {
			return err
		}
		return handle(w, r, caller)
	})
}

// HandleOpen adds a route that needs no token.
func (s *Server) HandleOpen(pattern string, handle func(http.ResponseWriter, *http.Request) error) {
	s.add(Route{pattern, true}, handle)
}

// Routes lists all routes.
func (s *Server) Routes() []Route { return s.routes }

func (s *Server) add(route Route, handle func(http.ResponseWriter, *http.Request) error) {
	s.routes = append(s.routes, route)
	s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			fail(w, r, err)
		}
	})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !s.knownHost(r.Host) {
		fail(w, r, Problem(http.StatusMisdirectedRequest, "BAD_HOST", "This gateway does not answer to that name. Set [server].public_url to the address that you use."))
	} else if _, pattern := s.mux.Handler(r); pattern == "" {
		if _, err := s.Authenticate(r); err != nil {
			fail(w, r, err)
		} else {
			fail(w, r, store.ErrNotFound)
		}
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

// knownHost keeps a hostile page from reaching the gateway by pointing its own name at this machine.
func (s *Server) knownHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return true
	}
	if public, err := url.Parse(s.Config.PublicURL); err == nil && host != "" && strings.EqualFold(public.Hostname(), host) {
		return true
	}
	own, err := os.Hostname()
	return err == nil && strings.EqualFold(strings.TrimSuffix(host, ".local"), strings.TrimSuffix(own, ".local"))
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) error {
	if !s.Ready.Load() {
		return Problem(http.StatusServiceUnavailable, "NOT_READY", "The gateway is starting or stopping.")
	}
	return Respond(w, map[string]string{"status": "ok", "version": s.Version})
}

// Problem is an error to show the client. Clients take "expired" and "authenticated"
// in a message to mean that they must log in, so only a 401 may say either.
func Problem(status int, code, message string) error {
	return &protocol.Problem{Status: status, Code: code, Message: message}
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	problem, ok := errors.AsType[*protocol.Problem](err)
	switch {
	case ok:
	case errors.Is(err, store.ErrNotFound):
		problem = &protocol.Problem{Status: http.StatusNotFound, Code: "NOT_FOUND", Message: "Not found"}
	case errors.Is(err, chat.Denied):
		problem = &protocol.Problem{Status: http.StatusForbidden, Code: string(chat.Denied), Message: err.Error()}
	case store.Unavailable(err):
		problem = &protocol.Problem{Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE", Message: "Claw cannot do this now: " + store.Explain(err) + "."}
	default:
		if r.Context().Err() == nil {
			slog.Error("a request failed", "route", r.Pattern, "error", err)
		}
		problem = &protocol.Problem{Status: http.StatusInternalServerError, Code: "INTERNAL", Message: "The request failed; the gateway's log has the cause."}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // the client has gone
}

// Respond writes a value as JSON.
func Respond(w http.ResponseWriter, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	return json.NewEncoder(w).Encode(value)
}

// Decode reads a request's JSON body, of at most 1 MiB.
func Decode(w http.ResponseWriter, r *http.Request, into any) error {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(into); err != nil {
		return Problem(http.StatusBadRequest, "INVALID_JSON", "The body is not the JSON that this route takes: "+err.Error())
	}
	return nil
}
