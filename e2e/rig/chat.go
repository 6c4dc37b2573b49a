package rig

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/client"
	"claw/internal/protocol"
)

// A Chat is a conversation over the chat socket.
type Chat struct {
	t    testing.TB
	chat *client.Chat
	stop context.CancelFunc

	mu      sync.Mutex
	frames  []protocol.Frame // not yet taken
	changed chan struct{}
}

// Open opens a chat, with a query such as session_id or follow.
func Open(t testing.TB, c *client.Client, query url.Values) *Chat {
	t.Helper()
	conversation, err := c.Chat(Context(t), query)
	Must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	ch := &Chat{t: t, chat: conversation, stop: stop, changed: make(chan struct{})}
	t.Cleanup(stop)
	go func() {
		for {
			frame, err := conversation.Next(ctx)
			if err != nil {
				return
			}
			ch.mu.Lock()
			ch.frames = append(ch.frames, frame)
			close(ch.changed)
			ch.changed = make(chan struct{})
			ch.mu.Unlock()
		}
	}()
	return ch
}

// Close ends the connection.
func (c *Chat) Close() {
	c.chat.Close()
	c.stop()
}

// Send says something without waiting, and returns the message's id.
func (c *Chat) Send(message string) string {
	c.t.Helper()
	id, err := c.chat.Send(message)
	Must(c.t, err)
	return id
}

// Take waits for the first frame that matches and has not been taken.
func (c *Chat) Take(matches func(protocol.Frame) bool) protocol.Frame {
	c.t.Helper()
	timeout := time.NewTimer(Patience)
	defer timeout.Stop()
	for {
		c.mu.Lock()
		if i := slices.IndexFunc(c.frames, matches); i >= 0 {
			defer c.mu.Unlock()
			frame := c.frames[i]
			c.frames = slices.Delete(c.frames, i, i+1)
			return frame
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-timeout.C:
			c.t.Fatalf("gave up waiting for a frame; there are: %+v", c.Pending())
		}
	}
}

// Pending lists the frames that have come and have not been taken.
func (c *Chat) Pending() []protocol.Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.frames)
}

// Answer waits for the end of a message, and returns its text, or its error as text.
func (c *Chat) Answer(id string) string {
	c.t.Helper()
	var answer strings.Builder
	for {
		frame := c.Take(func(f protocol.Frame) bool { return f.ID == id })
		if frame.Type == protocol.Warning {
			answer.Reset()
		}
		if answer.WriteString(frame.Content + frame.Message); frame.Ends() {
			return answer.String()
		}
	}
}

// Ask says something, and waits for the answer.
func (c *Chat) Ask(message string) string {
	c.t.Helper()
	return c.Answer(c.Send(message))
}

// Notice waits for the next thing that is no answer: an alert, a question, the result of background work.
func (c *Chat) Notice() protocol.Frame {
	c.t.Helper()
	return c.Take(func(f protocol.Frame) bool { return f.Type == protocol.Log })
}
