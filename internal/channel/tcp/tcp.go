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
	"strings"
	"sync"
	"time"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/text"
)

// Name is the channel's name.
const Name = "tcp"

// A Channel serves one listening port.
type Channel struct {
	listener  net.Listener
	tls       *tls.Config // nil for plain text
	directory *access.Directory
	most      int // connections

	// patience is how long a client has to take a reply, and an unpaired one may be silent for silence.
	patience, silence time.Duration
	// haste is the time within which a line that follows another is a script's.
	haste time.Duration

	mu    sync.Mutex
	chats map[string][]*conn // each slice is replaced, never changed
	open  int
}

// Listen opens the port.
func Listen(ctx context.Context, cfg config.TCP, directory *access.Directory) (*Channel, error) {
	ch := &Channel{
		directory: directory, most: cfg.MaxConnections, chats: map[string][]*conn{},
		patience: 15 * time.Second, silence: 10 * time.Minute, haste: time.Second,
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
	var serving sync.WaitGroup
	in.Ready()
	for {
		socket, err := ch.listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				serving.Wait()
			} // else, as when file descriptors run out, those who are connected stay so
			return err
		}
		c := ch.admit(ctx, socket)
		serving.Go(func() { c.serve(ctx, in) })
	}
}

// admit makes room, if need be, at the cost of the oldest unpaired connection, so that strangers cannot lock anyone out.
func (ch *Channel) admit(ctx context.Context, socket net.Conn) *conn {
	c := newConn(ctx, ch, socket)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.join(c)
	if ch.open <= ch.most {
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
	if ch.chats[c.source] = after; len(after) == 0 {
		delete(ch.chats, c.source)
	}
}

// become makes a connection speak and listen as a device.
func (ch *Channel) become(c *conn, device access.Device) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if c.source != device.Source {
		c.forget() // those answers are the other chat's
	}
	ch.leave(c)
	c.source, c.deviceID = device.Source, device.ID
	ch.join(c)
}

func (ch *Channel) remove(c *conn) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.leave(c)
}

func (ch *Channel) of(chatID string) []*conn {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.chats[chatID]
}

// Evict ends the connections of a device that was unpaired.
func (ch *Channel) Evict(device access.Device) {
	if device.Channel == Name {
		for _, c := range ch.of(device.Source) {
			c.end(errUnpaired)
		}
	}
}

// Holds implements gateway.Host.
func (ch *Channel) Holds(chatID string) bool { return len(ch.of(chatID)) > 0 }

// Awaits implements gateway.Awaiter.
func (ch *Channel) Awaits(reply chat.Reply) bool {
	return slices.ContainsFunc(ch.of(reply.To.Chat), func(c *conn) bool { return c.asked(reply) })
}

// Send implements gateway.Channel. An answer goes to the connection that asked.
// If that one has gone, it goes like anything else: to all of the device's connections.
func (ch *Channel) Send(ctx context.Context, reply chat.Reply) error {
	conns, sent := ch.of(reply.To.Chat), false
	for _, c := range conns {
		sent = c.asked(reply) && c.deliver(ctx, reply) || sent
	}
	if sent || reply.Hangup {
		return nil
	}
	for _, c := range conns {
		sent = c.deliver(ctx, reply) || sent
	}
	if !sent {
		return gateway.ErrAway
	}
	return nil
}

// render gives a reply the line ends that telnet needs, and nothing that a terminal would obey.
func render(reply chat.Reply) []byte {
	var out []byte
	for line := range strings.Lines(text.Printable(reply.InWords())) {
		out = append(append(out, strings.TrimSuffix(line, "\n")...), "\r\n"...)
	}
	return out
}
