// Package companion runs the programs that claw keeps out of its own binary, and talks to them.
//
// The two sides share the companion's standard input and output. Over that
// pipe each is both an HTTP server and an HTTP client, so calls go either way,
// many at once, and a large file holds up nothing else. A package that both
// programs import declares the calls:
//
//	const Send companion.Call[Message, Receipt] = "send"
//
// claw calls Run or Keep, and the companion calls Main. Both hand a Link to a
// Session, which adds its handlers, calls Link.Serve, and does its work.
package companion

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/yamux"
)

// A Session is one side's work on a link. Its context ends when the link does,
// and the link is closed when it returns.
type Session func(ctx context.Context, link *Link) error

// A Link is one end of the pipe. It is an http.RoundTripper that reaches the other end's Mux.
type Link struct {
	Mux *http.ServeMux

	streams   *yamux.Session
	transport *http.Transport
}

// Origin starts the URL of a request over a Link.
const Origin = "http://companion"

func newLink(pipe io.ReadWriteCloser, side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *Link {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.LogOutput = false, io.Discard // a pipe reports its own end
	config.StreamCloseTimeout, config.ConnectionWriteTimeout = 30*time.Second, time.Minute
	streams, _ := side(pipe, config) // the configuration is valid
	return &Link{Mux: http.NewServeMux(), streams: streams, transport: &http.Transport{
		DialContext:         func(context.Context, string, string) (net.Conn, error) { return streams.Open() },
		MaxIdleConnsPerHost: 8, DisableCompression: true,
	}}
}

// Serve starts answering the other end's calls, which wait until then.
func (l *Link) Serve() {
	server := &http.Server{Handler: l.Mux, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)}
	go server.Serve(l.streams) //nolint:errcheck // it ends with the link
}

// RoundTrip sends a request to the other end.
func (l *Link) RoundTrip(r *http.Request) (*http.Response, error) { return l.transport.RoundTrip(r) }

// while returns a context that also ends with the link.
func (l *Link) while(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-l.streams.CloseChan()
		cancel()
	}()
	return ctx
}
