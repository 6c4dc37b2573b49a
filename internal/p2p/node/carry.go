package node

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"

	"claw/internal/companion"
	"claw/internal/p2p"
)

// wholeProtocol is HTTP/1.1, one request to a stream, so that each takes the best path there is by then.
const wholeProtocol = "/claw/a2a/http/1"

// carry passes claw's requests on to peers, and theirs to claw.
func (n *node) carry(link *companion.Link) {
	toPeers := &http.Transport{DialContext: n.open, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10}
	link.Mux.HandleFunc(p2p.Path, func(w http.ResponseWriter, r *http.Request) {
		id, err := n.reach(r.Context(), p2p.Peer{ID: r.Header.Get(p2p.PeerHeader), Addrs: r.Header.Values(p2p.AddrHeader)})
		if err != nil {
			badGateway(w, r, err)
			return
		}
		forward(w, r, toPeers, id.String(), "")
	})

	server := &http.Server{
		ReadHeaderTimeout: 30 * time.Second, MaxHeaderBytes: 16 << 10, ErrorLog: quiet(),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if id, err := peer.Decode(r.RemoteAddr); err == nil {
				n.upgrade(id)
			}
			forward(w, r, link, "claw", r.RemoteAddr)
		}),
	}
	server.SetKeepAlivesEnabled(false)
	go server.Serve(newListener(n, link)) //nolint:errcheck // it ends with the process
}

// open starts a connection to the peer whose id is the host of address.
func (n *node) open(ctx context.Context, _, address string) (net.Conn, error) {
	name, _, _ := net.SplitHostPort(address)
	id, err := peer.Decode(name)
	if err != nil {
		return nil, err
	}
	if n.Network().Connectedness(id) != network.Connected {
		return n.dialInPieces(id), nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return gostream.Dial(ctx, n, id, wholeProtocol)
}

// forward sends a request on, with the caller's name in place of any that it claimed, and streams the answer back.
func forward(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, host, caller string) {
	// Else an answer that starts early would cut off what is still being read of the request.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Transport: transport, ErrorHandler: badGateway, ErrorLog: quiet(),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, r.Out.Host = &url.URL{Scheme: "http", Host: host, Path: p2p.Path}, host
			r.Out.Header.Set(p2p.PeerHeader, caller)
			r.Out.Header.Del(p2p.AddrHeader)
		},
	}
	proxy.ServeHTTP(w, r)
}

func badGateway(w http.ResponseWriter, _ *http.Request, err error) {
	http.Error(w, err.Error(), http.StatusBadGateway)
}

// quiet drops reports of broken requests, which their callers hear of, and with which a stranger could fill the log.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }
