// Package tcp is the channel for nc, telnet and scripts: a line in, a reply out.
//
// Each connection is a source of its own, and its own chat. Pairing makes that
// source a device, and "auth TOKEN" lets a later connection take its place.
package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"claw/internal/access"
	"claw/internal/config"
	"claw/internal/gateway"
)

// Name is the channel's name.
const Name = "tcp"

// A Channel serves one listening port.
type Channel struct {
	listener  net.Listener
	tls       *tls.Config // nil for plain text
	directory *access.Directory
	maxConns  int
	serving   sync.WaitGroup

	writeTimeout    time.Duration // for a client to take a reply
	strangerTimeout time.Duration // for an unpaired client to send its next line
	scriptGap       time.Duration // a line that follows another within it is a script's

	mu    sync.Mutex
	chats map[string][]*conn // each slice is replaced, never changed
	open  int
}

// Listen opens the port.
func Listen(ctx context.Context, cfg config.TCP, directory *access.Directory) (*Channel, error) {
	ch := &Channel{
		directory: directory, maxConns: cfg.MaxConnections, chats: map[string][]*conn{},
		writeTimeout: 15 * time.Second, strangerTimeout: 10 * time.Minute, scriptGap: time.Second,
	}
	if cfg.TLSCert != "" {
		// Read at each handshake, so that a renewed certificate needs no restart.
		ch.tls = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
			return &pair, err
		}}
		if _, err := ch.tls.GetCertificate(nil); err != nil {
			return nil, fmt.Errorf("cannot use tls_cert and tls_key: %w", err)
		}
	}
	// The kernel finds a peer that has vanished within two minutes, without waking us.
	listen := net.ListenConfig{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: 15 * time.Second, Count: 4}}
	var err error
	ch.listener, err = listen.Listen(ctx, "tcp", net.JoinHostPort(cfg.Bind, strconv.Itoa(cfg.Port)))
	return ch, err
}

// Close gives the port up.
func (ch *Channel) Close() error {
	if err := ch.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// Name implements gateway.Channel.
func (ch *Channel) Name() string { return Name }

// Run implements gateway.Channel.
func (ch *Channel) Run(ctx context.Context, in gateway.Inbox) error {
	defer context.AfterFunc(ctx, func() { _ = ch.Close() })()
	in.Ready()
	for {
		socket, err := ch.listener.Accept()
		if err != nil {
			// After any other error, as when file descriptors run out, those who are connected stay so.
			if ctx.Err() != nil {
				ch.serving.Wait()
			}
			return err
		}
		c := ch.admit(ctx, socket)
		ch.serving.Go(func() { c.serve(ctx, in) })
	}
}

// admit makes room, if need be, at the cost of the oldest unpaired connection, so that strangers cannot lock anyone out.
func (ch *Channel) admit(ctx context.Context, socket net.Conn) *conn {
	c := newConn(ctx, ch, socket)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.join(c)
	if ch.open <= ch.maxConns {
		return c
	}
	oldest := c
	for _, conns := range ch.chats {
		if other := conns[0]; other.deviceID == "" && other.began.Before(oldest.began) {
			oldest = other
		}
	}
	oldest.end(errFull)
	ch.leave(oldest)
	return c
}

// join and leave are called with ch.mu held.
func (ch *Channel) join(c *conn) {
	ch.chats[c.source] = append(slices.Clip(ch.chats[c.source]), c)
	ch.open++
}

func (ch *Channel) leave(c *conn) {
	before := ch.chats[c.source]
	after := slices.DeleteFunc(slices.Clone(before), func(other *conn) bool { return other == c })
	ch.open -= len(before) - len(after)
	if len(after) == 0 {
		delete(ch.chats, c.source)
	} else {
		ch.chats[c.source] = after
	}
}

// move takes a connection into a device's chat.
func (ch *Channel) move(c *conn, device access.Device) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.leave(c)
	c.source, c.deviceID = device.Source, device.ID
	ch.join(c)
}

func (ch *Channel) remove(c *conn) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.leave(c)
}

func (ch *Channel) connsOf(chatID string) []*conn {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.chats[chatID]
}

// Evict ends the connections of a device that was unpaired.
func (ch *Channel) Evict(device access.Device) {
	if device.Channel == Name {
		for _, c := range ch.connsOf(device.Source) {
			c.end(errUnpaired)
		}
	}
}
