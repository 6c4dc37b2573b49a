package a2a

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/log"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/p2p"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Route adds the owner's routes and, if A2A is on, the card and the endpoint.
func (f *Feature) Route(server *api.Server) {
	for _, name := range []string{"status", "peers", "tasks"} {
		server.Handle("GET "+protocol.Prefix+"/a2a/"+name, func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
			return f.serveOwner(w, r, caller, name)
		})
	}
	if !f.Config.Enabled {
		return
	}
	server.HandleOpen("GET "+a2asrv.WellKnownAgentCardPath, func(w http.ResponseWriter, r *http.Request) error {
		a2asrv.NewStaticAgentCardHandler(f.ownCard(cmp.Or(server.Config.PublicURL, "http://"+r.Host))).ServeHTTP(w, r)
		return nil
	})
	// These check a peer's token, which is no user's. Some clients add a slash to the card's URL.
	server.HandleOpen("POST "+p2p.Path, f.serveWeb)
	server.HandleOpen("POST "+p2p.Path+"/{$}", f.serveWeb)
}

func (f *Feature) serveOwner(w http.ResponseWriter, r *http.Request, caller api.Caller, list string) error {
	if err := f.Gateway.Actions.Policy.Check(caller.User, mayUse()); err != nil {
		return err
	}
	asked := request{Action: list, Filter: r.FormValue("filter"), Peer: r.FormValue("peer")}
	if err := asked.Check(); err != nil {
		return api.Problem(http.StatusBadRequest, "INVALID_FILTER", err.Error())
	}
	result, err := f.inspect(r.Context(), asked)
	if errors.As(err, new(unknownPeerError)) {
		return api.Problem(http.StatusNotFound, "NOT_FOUND", err.Error())
	} else if err != nil {
		return err
	}
	return api.Respond(w, result)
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

// serve answers a trusted peer, within its quota.
func (f *Feature) serve(w http.ResponseWriter, r *http.Request, caller peer) {
	q := f.quotaOf(caller)
	open := q.requests.Add(1)
	defer q.requests.Add(-1)
	contentType := strings.ToLower(r.Header.Get("Content-Type"))
	switch {
	case open > maxRequests:
		http.Error(w, fmt.Sprintf("%d of your requests are open already", maxRequests), http.StatusTooManyRequests)
	case contentType != "" && !strings.Contains(contentType, "json"):
		_ = api.Respond(w, json.RawMessage(`{"jsonrpc":"2.0","id":null,"error":{"code":-32005,"message":"the Content-Type must be application/json"}}`))
	case r.ContentLength > maxBody:
		http.Error(w, fmt.Sprintf("a request may be at most %d MB", maxBody>>20), http.StatusRequestEntityTooLarge)
	case !q.bytes.AllowN(time.Now(), requestCost+int(max(r.ContentLength, 0))):
		http.Error(w, errFlood.Error(), http.StatusTooManyRequests)
	default:
		if r.ContentLength < 0 {
			r.Body = chargedBody{http.MaxBytesReader(w, r.Body, maxBody), q}
		}
		handler{Feature: f, caller: caller, hold: func(t *task) error { return q.hold(r.Context(), t) }}.serveJSONRPC(w, r)
	}
}

func (h handler) serveJSONRPC(w http.ResponseWriter, r *http.Request) {
	r.Header.Add("Accept", "application/json") // a refusal in place of a stream is then plain JSON, which every client takes for one
	// The library would log each refusal, with words that the peer chose.
	silent := slog.New(slog.DiscardHandler)
	methods := &a2asrv.InterceptedHandler{Handler: h, Logger: silent} // it checks the protocol's version
	a2asrv.NewJSONRPCHandler(methods, a2asrv.WithTransportKeepAlive(15*time.Second)).ServeHTTP(w, r.WithContext(log.AttachLogger(r.Context(), silent)))
}
