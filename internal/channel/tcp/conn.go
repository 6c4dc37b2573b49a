package tcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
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
	errLate     reason = "the answer takes long, and will wait for your next auth"
)

const (
	// unpairedLine bounds what strangers can make the gateway hold.
	unpairedLine = 16 << 10
	// linesPerSecond paces a client that sends ahead of its answers. As many may come at once.
	linesPerSecond = 200
	// linger is how long a client that has stopped sending is kept for its answers.
	linger = 15 * time.Minute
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

	lines int // taken so far

	writing sync.Mutex
	broken  bool // a write has failed

	mu       sync.Mutex
	waiting  map[string]bool // messages that have no answer yet
	answered chan struct{}
	farewell *chat.Reply // the answer to "exit"
}

func newConn(ctx context.Context, ch *Channel, socket net.Conn) *conn {
	id := strings.ToLower(rand.Text())
	c := &conn{
		ch: ch, socket: socket, stream: socket, id: id, source: id, began: time.Now(),
		waiting: map[string]bool{}, answered: make(chan struct{}, 1),
	}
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
		_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
	})
	err := aside(c.handshake)
	if err == nil {
		err = c.converse(ctx, in)
	}
	c.end(err)
	c.ch.remove(c)
	<-interrupted
	c.close(context.Cause(c.ctx))
}

// aside runs fn on a stack of its own, so that the one which idles with the connection stays small.
func aside(fn func() error) error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return <-result
}

func (c *conn) handshake() error {
	secure, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.ch.patience)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if errors.As(err, new(tls.RecordHeaderError)) {
		return errNoTLS
	}
	return err
}

// converse takes lines until the client has said its last and has its answers.
func (c *conn) converse(ctx context.Context, in gateway.Inbox) error {
	reader := newLineReader(c.stream, c.write)
	pace := rate.NewLimiter(linesPerSecond, linesPerSecond)
	var last time.Time // when the line before came
	for {
		ahead := reader.more()
		line, err := c.read(reader)
		if errors.Is(err, io.EOF) {
			return c.settle()
		} else if err != nil {
			return err
		}
		if ahead && pace.WaitN(c.ctx, 1+len(line)/4096) != nil {
			return context.Cause(c.ctx)
		}
		if line == "" {
			continue
		}
		scripted := ahead || time.Since(last) < c.ch.haste
		last = time.Now()
		if err := aside(func() error { return c.take(ctx, in, line) }); err != nil {
			return err
		}
		c.mu.Lock()
		farewell := c.farewell
		c.mu.Unlock()
		if farewell != nil {
			if scripted { // a script's "exit" comes after its questions; a person's means now
				err = c.settle()
			}
			return cmp.Or(err, c.write(render(*farewell)))
		}
	}
}

func (c *conn) read(reader *lineReader) (string, error) {
	limit, deadline := chat.MaxText, time.Time{}
	if c.deviceID == "" {
		limit, deadline = unpairedLine, time.Now().Add(c.ch.silence)
	}
	// In this order, so that an end which has just set the deadline is not missed.
	if err := cmp.Or(c.socket.SetReadDeadline(deadline), context.Cause(c.ctx)); err != nil {
		return "", err
	}
	line, err := reader.read(limit)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSilent
	}
	return line, cmp.Or(context.Cause(c.ctx), err)
}

// take hands a line to the gateway, and returns once any immediate answer is written.
func (c *conn) take(ctx context.Context, in gateway.Inbox, line string) error {
	// Any web page can make a browser post lines to a local port.
	if c.lines++; c.lines == 1 && (strings.HasSuffix(line, " HTTP/1.1") || strings.HasSuffix(line, " HTTP/1.0")) {
		return errHTTP
	}
	if signedIn, err := c.signIn(ctx, in, line); signedIn || err != nil {
		return err
	}
	if c.deviceID != "" { // the notice of an unpairing on another gateway can be missed
		if device, err := c.ch.directory.Device(ctx, Name, c.source); errors.Is(err, store.ErrNotFound) || err == nil && device.ID != c.deviceID {
			return errUnpaired
		}
	}
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	m := chat.Message{ID: c.id + "/" + strconv.Itoa(c.lines), From: chat.Address{Chat: c.source}, Sender: chat.Sender{Source: c.source, Name: host}, Text: line}
	c.mu.Lock()
	c.waiting[m.ID] = true
	c.mu.Unlock()
	_ = in.Accept(ctx, m) // if it fails, the client has been told
	if c.deviceID == "" {
		if device, err := c.ch.directory.Device(ctx, Name, c.source); err == nil {
			c.ch.become(c, device)
			in.Resume(c.source) // which tells other gateways that the device is here
		}
	}
	in.Flush(ctx, c.source)
	return nil
}

// signIn takes "auth TOKEN" if the token is good. The gateway refuses any other.
func (c *conn) signIn(ctx context.Context, in gateway.Inbox, line string) (bool, error) {
	word, token, _ := strings.Cut(strings.TrimPrefix(line, "/"), " ")
	if !strings.EqualFold(word, "auth") {
		return false, nil
	}
	device, err := c.ch.directory.DeviceOf(ctx, strings.TrimSpace(token))
	if errors.Is(err, access.ErrBadToken) || errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, reason("Claw cannot check the token now: " + store.Explain(err))
	}
	if err := c.write(render(chat.Reply{Text: "Signed in as device " + device.ID[:8] + "."})); err != nil {
		return false, err
	}
	c.ch.become(c, device)
	in.Resume(c.source)
	in.Flush(ctx, c.source)
	return true, nil
}

// settle waits until every message has its answer.
func (c *conn) settle() error {
	late := time.After(linger)
	for {
		c.mu.Lock()
		open := len(c.waiting)
		c.mu.Unlock()
		if open == 0 {
			return nil
		}
		select {
		case <-c.answered:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-late:
			return errLate
		}
	}
}

// close says why, if the client can still hear it.
func (c *conn) close(cause error) {
	defer c.socket.Close()
	if errors.Is(cause, errNoTLS) {
		c.writing.Lock()
		c.stream = c.socket
		c.writing.Unlock()
	}
	if !errors.Is(cause, context.Canceled) { // which is an orderly end
		level := slog.LevelInfo
		if errors.Is(cause, gateway.ErrShutdown) {
			level = slog.LevelDebug
		}
		slog.Log(context.Background(), level, "closed a connection", "channel", Name, "client", c.socket.RemoteAddr(), "reason", cause)
		if errors.As(cause, new(reason)) || errors.Is(cause, gateway.ErrShutdown) {
			_ = c.write(render(chat.Reply{Text: "Connection closed: " + cause.Error() + "."}))
		}
	}
	// Closing with input unread would reset the connection, and take the last words with it.
	if c.stream.(interface{ CloseWrite() error }).CloseWrite() == nil && !errors.Is(cause, gateway.ErrShutdown) {
		_ = c.socket.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.CopyN(io.Discard, c.socket, 16<<20)
	}
}
