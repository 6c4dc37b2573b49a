package tcp

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/gateway"
	"claw/internal/text"
)

// Holds implements gateway.Host.
func (ch *Channel) Holds(chatID string) bool { return len(ch.connsOf(chatID)) > 0 }

// Awaits implements gateway.Awaiter.
func (ch *Channel) Awaits(reply chat.Reply) bool {
	return slices.ContainsFunc(ch.connsOf(reply.To.Chat), func(c *conn) bool { return c.pending.awaits(reply) })
}

// Send implements gateway.Channel. An answer goes to the connection that asked.
// If that one has gone, it goes like anything else: to all of the device's connections.
func (ch *Channel) Send(ctx context.Context, reply chat.Reply) error {
	conns := ch.connsOf(reply.To.Chat)
	askers := slices.DeleteFunc(slices.Clone(conns), func(c *conn) bool { return !c.pending.awaits(reply) })
	if deliverAll(ctx, askers, reply) || reply.Hangup {
		return nil
	}
	if !deliverAll(ctx, conns, reply) {
		return gateway.ErrAway
	}
	return nil
}

// deliverAll reports whether any of the clients has got the reply.
func deliverAll(ctx context.Context, conns []*conn, reply chat.Reply) (delivered bool) {
	for _, c := range conns {
		if c.deliver(ctx, reply) == nil {
			delivered = true
		}
	}
	return delivered
}

func (c *conn) deliver(ctx context.Context, reply chat.Reply) error {
	switch {
	case reply.Hangup:
		c.goodbye.Store(&reply)
	case !reply.Empty():
		err := c.write(render(reply))
		if err == nil && reply.Stored {
			err = c.confirm(ctx)
		}
		if err != nil {
			return err
		}
	}
	c.pending.remove(reply)
	return nil
}

// render gives a reply the line ends that telnet needs, and nothing that a terminal would obey.
func render(reply chat.Reply) []byte {
	var out []byte
	for line := range strings.Lines(text.Printable(reply.InWords())) {
		out = append(out, strings.TrimSuffix(line, "\n")...)
		out = append(out, "\r\n"...)
	}
	return out
}

// write ends the connection if it fails.
func (c *conn) write(data []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.broken {
		return net.ErrClosed
	}
	timeout := c.ch.writeTimeout
	if c.ctx.Err() != nil {
		timeout = closeTimeout
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(timeout)) // on a closed socket the write fails too
	_, err := c.stream.Write(data)
	if err != nil {
		c.fail(err)
	}
	return err
}

// confirm waits until the client's computer has acknowledged all that was written, and else ends the connection.
// A write proves nothing: the first one succeeds after the client has closed, or vanished.
func (c *conn) confirm(ctx context.Context) error {
	const firstPause, longestPause = 100 * time.Microsecond, 100 * time.Millisecond
	written := time.Now()
	for pause := firstPause; !acknowledged(c.socket.(*net.TCPConn), written); pause = min(2*pause, longestPause) {
		// An empty write sends nothing, but reports a reset, or that the last write's deadline has passed.
		_, err := c.socket.Write(nil)
		if err == nil && !clock.Sleep(ctx, pause) {
			err = context.Cause(ctx)
		}
		if err != nil {
			c.writing.Lock()
			c.fail(err)
			c.writing.Unlock()
			return err
		}
	}
	return nil
}

// fail is called with c.writing held.
func (c *conn) fail(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSlow
	}
	c.broken = true
	c.end(err)
}
