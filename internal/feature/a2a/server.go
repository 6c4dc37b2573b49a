package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/log"
	"golang.org/x/time/rate"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/p2p"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Limits on what one peer may send.
const (
	maxBody     = chat.MaxFile*4/3 + 4<<20 // files travel in base64
	maxRequests = 256                      // at once
	maxHeld     = 64 << 20                 // of its tasks, in memory for requests that are open
	dailyBytes  = 512 << 20
	requestCost = 1 << 10 // what a request counts as, beyond its bytes
)

// onceURI on a card promises that a message which comes twice is run once, so that it is safe to send again.
const onceURI = "urn:claw:a2a:once"

// Route adds the owner's routes and, if A2A is on, the card and the endpoint.
func (f *Feature) Route(server *api.Server) {
	for _, name := range []string{"status", "peers", "tasks"} {
		server.Handle("GET "+protocol.Prefix+"/a2a/"+name, func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
			if err := f.Gateway.Actions.Policy.Check(caller.User, mayUse()); err != nil {
				return err
			}
			asked := request{Action: name, Filter: r.FormValue("filter"), Peer: r.FormValue("peer")}
			if err := asked.Check(); err != nil {
				return api.Problem(http.StatusBadRequest, "INVALID_FILTER", err.Error())
			}
			result, err := f.inspect(r.Context(), asked)
			if errors.As(err, new(unknownPeer)) {
				return api.Problem(http.StatusNotFound, "NOT_FOUND", err.Error())
			} else if err != nil {
				return err
			}
			return api.Respond(w, result)
		})
	}
	if !f.Config.Enabled {
		return
	}
	server.HandleOpen("GET "+a2asrv.WellKnownAgentCardPath, func(w http.ResponseWriter, r *http.Request) error {
		a2asrv.NewStaticAgentCardHandler(f.card(cmp.Or(server.Config.PublicURL, "http://"+r.Host))).ServeHTTP(w, r)
		return nil
	})
	// These check a peer's token, which is no user's. Some clients add a slash to the card's URL.
	server.HandleOpen("POST "+p2p.Path, f.serveWeb)
	server.HandleOpen("POST "+p2p.Path+"/{$}", f.serveWeb)
}

func (f *Feature) card(origin string) *wire.AgentCard {
	modes := []string{"text/plain", "application/json", "*/*"}
	return &wire.AgentCard{
		Name: f.Config.Name, Description: f.Config.Description, Version: f.Version,
		SupportedInterfaces: []*wire.AgentInterface{wire.NewAgentInterface(origin+p2p.Path, wire.TransportProtocolJSONRPC)},
		Capabilities: wire.AgentCapabilities{Streaming: true, Extensions: []wire.AgentExtension{
			{URI: onceURI, Description: "A message that is sent again with the same messageId joins its task, and is not run again."},
		}},
		DefaultInputModes: modes, DefaultOutputModes: modes,
		SecuritySchemes:      wire.NamedSecuritySchemes{"bearer": wire.HTTPAuthSecurityScheme{Scheme: "Bearer"}},
		SecurityRequirements: wire.SecurityRequirementsOptions{{"bearer": {}}},
		Skills:               []wire.AgentSkill{{ID: "assist", Name: "General help", Description: f.Config.Description, Tags: []string{"assistant"}}},
	}
}

// serveWeb answers a caller that proves itself with a token.
func (f *Feature) serveWeb(w http.ResponseWriter, r *http.Request) error {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, err := f.Gateway.Directory.Authenticate(r.Context(), tokenKind, strings.TrimSpace(secret))
	var caller peer
	if err == nil {
		caller, err = peerOfUser(f.db.Read(r.Context()), token.UserID)
	}
	if !strings.EqualFold(scheme, "Bearer") || errors.Is(err, access.ErrBadToken) || errors.Is(err, store.ErrNotFound) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return api.Problem(http.StatusUnauthorized, "AUTH_REQUIRED", "This agent takes tasks only with a bearer token that its owner has made with /a2a token.")
	} else if err == nil {
		f.serve(w, r, caller)
	}
	return err
}

// serveLink answers a caller whose id libp2p has proved.
func (f *Feature) serveLink(w http.ResponseWriter, r *http.Request) {
	caller, err := store.One(f.db.Read(r.Context()), peerFields, selectPeers+` WHERE id = $1`, r.Header.Get(p2p.PeerHeader))
	switch {
	case errors.Is(err, store.ErrNotFound):
		http.Error(w, "this gateway is not trusted there; its owner must run /a2a trust with the payload of your /a2a pair", http.StatusForbidden)
	case err != nil:
		http.Error(w, store.Explain(err), http.StatusServiceUnavailable)
	default:
		f.serve(w, r, caller)
	}
}

// A meter bounds the memory and the disk that one peer can take up.
type meter struct {
	requests atomic.Int32
	held     atomic.Int64
	bytes    *rate.Limiter
}

// hold counts a task as in memory until a request is over. The one that passes the limit is still served, so none is too large.
func (m *meter) hold(request context.Context, t *task) error {
	size := int64(t.size())
	if m.held.Add(size)-size > maxHeld {
		m.held.Add(-size)
		return wire.NewError(wire.ErrServerError, fmt.Sprintf("%d MB of your tasks are being sent to you already", maxHeld>>20))
	}
	context.AfterFunc(request, func() { m.held.Add(-size) })
	return nil
}

func (f *Feature) serve(w http.ResponseWriter, r *http.Request, caller peer) {
	kept, _ := f.meters.LoadOrStore(caller.ID, &meter{bytes: rate.NewLimiter(dailyBytes/(24*60*60.0), dailyBytes)})
	m := kept.(*meter)
	defer m.requests.Add(-1)
	size := r.ContentLength
	switch {
	case m.requests.Add(1) > maxRequests:
		http.Error(w, fmt.Sprintf("%d of your requests are open already", maxRequests), http.StatusTooManyRequests)
	case !strings.Contains(cmp.Or(strings.ToLower(r.Header.Get("Content-Type")), "json"), "json"):
		_ = api.Respond(w, map[string]any{"jsonrpc": "2.0", "id": nil, "error": map[string]any{"code": -32005, "message": "the Content-Type must be application/json"}})
	case size > maxBody:
		http.Error(w, fmt.Sprintf("a request may be at most %d MB", maxBody>>20), http.StatusRequestEntityTooLarge)
	case !m.bytes.AllowN(time.Now(), requestCost+int(max(size, 0))):
		http.Error(w, errFlood.Error(), http.StatusTooManyRequests)
	default:
		if size < 0 {
			r.Body = metered{http.MaxBytesReader(w, r.Body, maxBody), m}
		}
		r.Header.Add("Accept", "application/json") // a refusal in place of a stream is then plain JSON, which every client takes for one
		// The library would log each refusal, with words that the peer chose.
		silent := slog.New(slog.DiscardHandler)
		methods := &a2asrv.InterceptedHandler{Handler: handler{f, caller, func(t *task) error { return m.hold(r.Context(), t) }}, Logger: silent}
		a2asrv.NewJSONRPCHandler(methods, a2asrv.WithTransportKeepAlive(15*time.Second)).ServeHTTP(w, r.WithContext(log.AttachLogger(r.Context(), silent)))
	}
}

var errFlood = fmt.Errorf("a peer may send %d MB a day", dailyBytes>>20)

// metered charges for a body of unknown length as it is read.
type metered struct {
	io.ReadCloser
	*meter
}

func (b metered) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.bytes.AllowN(time.Now(), n) {
		return 0, errFlood
	}
	return n, err
}
