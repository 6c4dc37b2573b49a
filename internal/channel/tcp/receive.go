package tcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
)

const (
	// maxStrangersLine bounds what strangers can make the gateway hold.
	maxStrangersLine = 16 << 10
	// linesPerSecond paces a client that sends ahead of its answers. As many may come at once.
	linesPerSecond = 200
	// A long line counts as one more for each bytesPerLine.
	bytesPerLine = 4096
)

// converse takes lines until the client has said its last and has its answers.
func (c *conn) converse(ctx context.Context, in gateway.Inbox) error {
	reader := newLineReader(c.stream, c.write)
	pace := rate.NewLimiter(linesPerSecond, linesPerSecond)
	var previous time.Time // when the line before came
	for {
		ahead := reader.more()
		line, err := c.read(reader)
		if errors.Is(err, io.EOF) {
			return c.pending.wait(c.ctx)
		} else if err != nil {
			return err
		}
		if ahead {
			if err := pace.WaitN(c.ctx, 1+len(line)/bytesPerLine); err != nil {
				return context.Cause(c.ctx)
			}
		}
		if line == "" {
			continue
		}
		scripted := ahead || time.Since(previous) < c.ch.scriptGap
		previous = time.Now()
		if err := onOwnStack(func() error { return c.take(ctx, in, line) }); err != nil {
			return err
		}
		if goodbye := c.goodbye.Load(); goodbye != nil {
			if scripted { // a script's "exit" comes after its questions; a person's means now
				err = c.pending.wait(c.ctx)
			}
			return cmp.Or(err, c.write(render(*goodbye)))
		}
	}
}

func (c *conn) read(reader *lineReader) (string, error) {
	limit, deadline := chat.MaxText, time.Time{}
	if c.deviceID == "" {
		limit, deadline = maxStrangersLine, time.Now().Add(c.ch.strangerTimeout)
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
	c.lines++
	if c.lines == 1 && isHTTP(line) { // any web page can make a browser post lines to a local port
		return errHTTP
	}
	if signedIn, err := c.signIn(ctx, in, line); signedIn || err != nil {
		return err
	}
	if c.deviceID != "" && c.unpaired(ctx) {
		return errUnpaired
	}
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	m := chat.Message{ID: c.id + "/" + strconv.Itoa(c.lines), From: chat.Address{Chat: c.source}, Sender: chat.Sender{Source: c.source, Name: host}, Text: line}
	c.pending.add(m.ID)
	_ = in.Accept(ctx, m) // if it fails, the client has been told
	if c.deviceID == "" { // the line may have paired it
		if device, err := c.ch.directory.Device(ctx, Name, c.source); err == nil {
			c.become(in, device)
		}
	}
	in.Flush(ctx, c.source)
	return nil
}

func isHTTP(line string) bool {
	return strings.HasSuffix(line, " HTTP/1.1") || strings.HasSuffix(line, " HTTP/1.0")
}

// unpaired asks the database, since the notice of an unpairing on another gateway can be missed.
func (c *conn) unpaired(ctx context.Context) bool {
	device, err := c.ch.directory.Device(ctx, Name, c.source)
	if err != nil {
		return errors.Is(err, store.ErrNotFound)
	}
	return device.ID != c.deviceID
}

// signIn takes "auth TOKEN" if the token is good. The gateway refuses any other.
func (c *conn) signIn(ctx context.Context, in gateway.Inbox, line string) (bool, error) {
	token, ok := authToken(line)
	if !ok {
		return false, nil
	}
	device, err := c.ch.directory.DeviceOf(ctx, token)
	if errors.Is(err, access.ErrBadToken) || errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, reason("Claw cannot check the token now: " + store.Explain(err))
	}
	if err := c.write(render(chat.Reply{Text: "Signed in as device " + device.ID[:8] + "."})); err != nil {
		return false, err
	}
	c.become(in, device)
	in.Flush(ctx, c.source)
	return true, nil
}

// authToken returns the TOKEN of "auth TOKEN", which may be typed as any command's argument is.
func authToken(line string) (token string, ok bool) {
	end := strings.IndexAny(line, " \t")
	if end < 0 || !strings.EqualFold(strings.TrimPrefix(line[:end], "/"), "auth") {
		return "", false
	}
	return strings.Trim(line[end:], " \t\"'"), true
}

// become makes the connection speak and listen as a device.
func (c *conn) become(in gateway.Inbox, device access.Device) {
	if c.source != device.Source {
		c.pending.clear() // those answers are the other chat's
	}
	c.ch.move(c, device)
	in.Resume(c.source) // which also tells other gateways that the device is here
}
