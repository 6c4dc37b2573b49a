// Package api serves /health and /cli/v1 over HTTP and WebSocket.
package api

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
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

	mu      sync.Mutex
	sockets map[string]int // how many each user has open
}

// A Route is a pattern that the server answers, as http.ServeMux writes them.
type Route struct {
	Pattern string
	Open    bool // needs no token
}

// New returns a server with the core's routes, and adds its two channels to the gateway.
func New(options Options) *Server {
	s := &Server{Options: options, db: options.Gateway.DB, directory: options.Gateway.Directory, mux: http.NewServeMux(), sockets: map[string]int{}}
	s.Sessions, s.Console = newHub(s.Gateway, "api"), newHub(s.Gateway, ConsoleChannel)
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

// A Handler answers a signed-in user. Of its errors, the client reads only a Problem, chat.Denied and chat.Refused.
type Handler = func(http.ResponseWriter, *http.Request, Caller) error

// Handle adds a route for signed-in users.
func (s *Server) Handle(pattern string, handle Handler) {
	s.add(Route{Pattern: pattern}, func(w http.ResponseWriter, r *http.Request) error {
		caller, err := s.Authenticate(r)
		if err != nil {
			return err
		}
		return handle(w, r, caller)
	})
}

// HandleIf is Handle for those who have a permission.
func (s *Server) HandleIf(need access.Permission, pattern string, handle Handler) {
	s.Handle(pattern, func(w http.ResponseWriter, r *http.Request, caller Caller) error {
		if err := s.Gateway.Actions.Policy.Check(caller.User, need); err != nil {
			return err
		}
		return handle(w, r, caller)
	})
}

// HandleOpen adds a route that needs no token.
func (s *Server) HandleOpen(pattern string, handle func(http.ResponseWriter, *http.Request) error) {
	s.add(Route{Pattern: pattern, Open: true}, handle)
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
		return
	}
	if _, pattern := s.mux.Handler(r); pattern == "" { // only a user learns which routes there are
		_, err := s.Authenticate(r)
		fail(w, r, cmp.Or(err, store.ErrNotFound))
		return
	}
	s.mux.ServeHTTP(w, r)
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
