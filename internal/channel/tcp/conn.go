package tcp

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"claw/internal/chat"
	"claw/internal/gateway"
)

// A reason is why a connection is closed, in words for its client.
type reason string

func (r reason) Error() string { return string(r) }

const (
	errFull     reason = "there are too many connections"
	errUnpaired reason = "this device was unpaired"
	errSilent   reason = "it is not paired, and was silent for 10 minutes"
	errSlow     reason = "the client does not take its replies"
	errHTTP     reason = "this port speaks plain lines, not HTTP"
	errNoTLS    reason = "this port needs TLS"
	errBinary   reason = "the input is not UTF-8 text"
	errLate     reason = "the answer takes long, and will wait for your next auth"
)

// A connection that is ending gets closeTimeout for each last write, and as long to drop up to maxUnread of input.
const (
	closeTimeout = time.Second
	maxUnread    = 16 << 20
)

// A conn is one client. Its goroutine reads; replies are written by the chat's courier.
type conn struct {
	ch     *Channel
	socket net.Conn
	stream net.Conn // the socket, or TLS on it
	id     string
	began  time.Time
	ctx    context.Context
	end    context.CancelCauseFunc

	// Only the connection's goroutine changes these, and with Channel.mu held.
	source, deviceID string

	lines   int // taken so far
	pending *pending
	goodbye atomic.Pointer[chat.Reply] // the answer to "exit", held back to be written last

	writing sync.Mutex
	broken  bool // a write has failed
}

func newConn(ctx context.Context, ch *Channel, socket net.Conn) *conn {
	id := strings.ToLower(rand.Text())
	c := &conn{ch: ch, socket: socket, stream: socket, id: id, source: id, began: time.Now(), pending: newPending()}
	if ch.tls != nil {
		c.stream = tls.Server(socket, ch.tls)
	}
	c.ctx, c.end = context.WithCancelCause(ctx)
	return c
}

func (c *conn) serve(ctx context.Context, in gateway.Inbox) {
	interrupted := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		defer close(interrupted)
		_ = c.socket.SetReadDeadline(time.Now())
		_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
	})
	err := onOwnStack(c.handshake)
	if err == nil {
		err = c.converse(ctx, in)
	}
	c.end(err)
	c.ch.remove(c)
	<-interrupted
	c.close(context.Cause(c.ctx))
}

// onOwnStack runs fn in another goroutine, so that the stack which idles with the connection stays small.
func onOwnStack(fn func() error) error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return <-result
}

func (c *conn) handshake() error {
	secure, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.ch.writeTimeout)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if errors.As(err, new(tls.RecordHeaderError)) {
		return errNoTLS
	}
	return err
}

// close says why, if the client can still hear it. An orderly end has the cause context.Canceled.
func (c *conn) close(cause error) {
	defer c.socket.Close()
	if errors.Is(cause, errNoTLS) {
		c.writing.Lock()
		c.stream = c.socket
		c.writing.Unlock()
	}
	shutdown := errors.Is(cause, gateway.ErrShutdown)
	if !shutdown && !errors.Is(cause, context.Canceled) {
		slog.Info("closed a connection", "channel", Name, "client", c.socket.RemoteAddr(), "reason", cause)
	}
	if shutdown || errors.As(cause, new(reason)) {
		_ = c.write(render(chat.Reply{Text: "Connection closed: " + cause.Error() + "."}))
	}
	// Closing with input unread would reset the connection, and take the last words with it.
	err := c.stream.(interface{ CloseWrite() error }).CloseWrite()
	if err == nil && !shutdown {
		_ = c.socket.SetReadDeadline(time.Now().Add(closeTimeout))
		_, _ = io.CopyN(io.Discard, c.socket, maxUnread)
	}
}
