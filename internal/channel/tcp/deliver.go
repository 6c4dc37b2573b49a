package tcp

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"claw/internal/chat"
)

func (c *conn) asked(reply chat.Reply) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(reply.Answers, func(id string) bool { return c.waiting[id] })
}

func (c *conn) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.waiting)
}

// deliver reports whether the client has got the reply.
func (c *conn) deliver(ctx context.Context, reply chat.Reply) bool {
	if !reply.Hangup && !reply.Empty() {
		if c.write(render(reply)) != nil {
			return false
		}
		if reply.Stored {
			if err := c.confirm(ctx); err != nil {
				c.writing.Lock()
				defer c.writing.Unlock()
				c.fail(err)
				return false
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply.Hangup {
		c.farewell = &reply
	}
	for _, id := range reply.Answers {
		delete(c.waiting, id)
	}
	select {
	case c.answered <- struct{}{}:
	default:
	}
	return true
}

func (c *conn) write(data []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.broken {
		return net.ErrClosed
	}
	patience := c.ch.patience
	if c.ctx.Err() != nil {
		patience = time.Second
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience)) // on a closed socket the write fails too
	_, err := c.stream.Write(data)
	if err != nil {
		c.fail(err)
	}
	return err
}

// fail is called with c.writing held.
func (c *conn) fail(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSlow
	}
	c.broken = true
	c.end(err)
}

// confirm waits until the client's computer has acknowledged all that was written.
// A write proves nothing: the first one succeeds after the client has closed, or vanished.
func (c *conn) confirm(ctx context.Context) error {
	written := time.Now()
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if acknowledged(c.socket.(*net.TCPConn), written) {
			return nil
		}
		// An empty write sends nothing, but reports a reset, or that the last write's deadline has passed.
		if _, err := c.socket.Write(nil); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
