package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"claw/internal/config"
	"claw/internal/process"
	"claw/internal/text"
)

const (
	// firstPatience is for the newest protocol's greeting, which an old server may never answer.
	firstPatience = 20 * time.Second
	startPatience = 2 * time.Minute // npx may have to download the server
	// grace is how long a request has to return once it is cancelled. A server has half of it to end by itself.
	grace       = 2 * time.Second
	oldProtocol = "2025-11-25"
	maxLine     = 16 << 20
	maxTools    = 10_000
)

// A server is connected at its first use, and again at the first use after it is lost.
type server struct {
	*config.MCPServer
	name   string
	client *Client

	mu   sync.Mutex
	link *link
}

// A link is one connection. Its fields may be read once ready is closed.
type link struct {
	ready, lost chan struct{}
	session     *sdk.ClientSession
	stop        func()
	stderr      process.Output
	err         error
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *server) state() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch l := s.link; {
	case l == nil:
		return "not started"
	case !closed(l.ready):
		return "starting"
	case l.err != nil:
		return "failed: " + l.err.Error()
	case closed(l.lost):
		return "ended; it starts again at its next use"
	}
	return "connected"
}

// connect returns a working link, other than stale. Callers share one attempt, which outlasts their patience.
func (s *server) connect(ctx context.Context, stale *link) (*link, error) {
	s.mu.Lock()
	if s.link == nil || s.link == stale || closed(s.link.lost) {
		l := &link{ready: make(chan struct{}), lost: make(chan struct{}), stderr: process.Output{Limit: 1000}}
		s.link = l
		s.client.running.Go(func() { s.keep(l) })
	}
	l := s.link
	s.mu.Unlock()
	select {
	case <-l.ready:
		return l, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// keep opens a link, and holds it until the server or the gateway ends.
func (s *server) keep(l *link) {
	err := s.open(l, "", firstPatience)
	if errors.Is(err, context.DeadlineExceeded) {
		err = s.open(l, oldProtocol, startPatience)
	}
	if errors.Is(err, sdk.ErrConnectionClosed) && s.URL == "" {
		err = errors.New("it ended")
	}
	if err != nil {
		l.err = l.explain(fmt.Errorf("cannot connect: %w", err))
		close(l.lost)
		close(l.ready)
		return
	}
	close(l.ready)
	end := sync.OnceFunc(func() {
		l.stop()
		_ = l.session.Close()
	})
	defer context.AfterFunc(s.client.life, end)()
	_ = l.session.Wait() // the call that it broke reports why
	end()
	close(l.lost)
}

func (s *server) open(l *link, protocol string, patience time.Duration) (err error) {
	var transport sdk.Transport
	if transport, l.stop, err = s.transport(&l.stderr); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.client.life, patience)
	defer cancel()
	defer context.AfterFunc(ctx, l.stop)()
	client := sdk.NewClient(&sdk.Implementation{Name: "claw", Version: s.client.version}, &sdk.ClientOptions{Capabilities: &sdk.ClientCapabilities{}})
	if l.session, err = client.Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: protocol}); err != nil {
		err = cmp.Or(ctx.Err(), err)
		l.stop()
	}
	return err
}

// explain adds a server's last words to an error, and leaves out its address, which may hold a key.
func (l *link) explain(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	if said := text.Line(l.stderr.String(), 1100); said != "" {
		return fmt.Errorf("%w; it said: %s", err, said)
	}
	return err
}

// use runs requests on the server. They are repeated only if it refused them unread, having forgotten the session.
func (s *server) use(ctx context.Context, requests func(context.Context, *sdk.ClientSession) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout.Duration, fmt.Errorf("no answer within %v", s.Timeout))
	defer cancel()
	var l *link
	var err error
	for range 2 {
		if l, err = s.connect(ctx, l); err == nil {
			err = l.run(ctx, requests)
		}
		if !errors.Is(err, sdk.ErrSessionMissing) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func (l *link) run(ctx context.Context, requests func(context.Context, *sdk.ClientSession) error) error {
	returned := make(chan struct{})
	defer close(returned)
	// A request to a server that has stopped reading cannot be cancelled, except by ending the server.
	defer context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(grace):
			l.stop()
		}
	})()
	err := requests(ctx, l.session)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	tooLarge, flooded := errors.AsType[process.TooLargeError](err)
	ended := flooded || errors.Is(err, io.EOF) || errors.Is(err, sdk.ErrConnectionClosed)
	if !ended || errors.Is(err, sdk.ErrSessionMissing) {
		return err
	}
	select {
	case <-l.lost: // so that the next use starts it again
	case <-ctx.Done():
	}
	if flooded {
		return fmt.Errorf("%w, so it was ended; the call may have taken effect", tooLarge)
	}
	return l.explain(errors.New("it ended before it answered; the call may or may not have taken effect"))
}

func (s *server) tools(ctx context.Context) (all []*sdk.Tool, err error) {
	err = s.use(ctx, func(ctx context.Context, session *sdk.ClientSession) error {
		all = nil
		for tool, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			all = append(all, tool)
			if len(all) > maxTools {
				return fmt.Errorf("it lists more than %d tools", maxTools)
			}
		}
		return nil
	})
	return all, err
}
