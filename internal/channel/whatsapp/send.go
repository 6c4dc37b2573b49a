package whatsapp

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/companion"
	"claw/internal/gateway"
	"claw/internal/markup"
	"claw/internal/whatsapp/wire"
)

const (
	// Lengths in UTF-16 units, with room for the signature.
	maxText    = 4000
	maxCaption = 1000

	// signature tells Claw's messages from the owner's, in the chat where both are "me".
	signature = "*Claw*\n"

	// typingLasts is less than the time for which a phone shows "typing…".
	typingLasts = 8 * time.Second
	// patience is how long something that the outbox does not keep waits for a connection.
	patience = time.Minute
)

// Format renders a reply in WhatsApp's markup.
func (c *Channel) Format(reply chat.Reply) []chat.Reply {
	return markup.WhatsApp().Format(reply, maxText, maxCaption)
}

// Send delivers one part from Format.
func (c *Channel) Send(ctx context.Context, reply chat.Reply) error {
	conn := c.connection(ctx, !reply.Stored)
	if conn == nil {
		return gateway.ErrAway
	}
	out := wire.Outgoing{ID: reply.ID, Chat: reply.To.Chat, Text: reply.Text, File: reply.File}
	if self := conn.self.Load(); self == out.Chat {
		out.Text = strings.TrimSpace(signature + out.Text)
	} else if self != nil {
		return gateway.Permanent(errors.New("from the owner's own number Claw writes to nobody else"))
	}
	conn.typing.Delete(out.Chat)
	if out.File == nil {
		_, err := wire.SendText.Do(ctx, conn.link, out)
		return classify(err)
	}
	content, err := reply.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = wire.SendFile.Do(ctx, conn.link, out, content)
	return classify(err)
}

// Preview shows "typing…", which the chat with oneself does not have.
func (c *Channel) Preview(ctx context.Context, chatID, _ string) error {
	conn := c.connection(ctx, false)
	if conn == nil || conn.self.Load() != nil {
		return nil
	}
	if last, ok := conn.typing.Load(chatID); ok && time.Since(last.(time.Time)) < typingLasts {
		return nil
	}
	conn.typing.Store(chatID, time.Now())
	_, err := wire.Typing.Do(ctx, conn.link, chatID)
	return err
}

// Fetch downloads a file that came with a message.
func (c *Channel) Fetch(ctx context.Context, file chat.File) (io.ReadCloser, error) {
	conn := c.connection(ctx, true)
	if conn == nil {
		return nil, errors.New("there is no connection to WhatsApp")
	}
	content, err := wire.Fetch.Do(ctx, conn.link, file.Ref)
	return content, classify(err)
}

// connection returns the live connection, or nil.
func (c *Channel) connection(ctx context.Context, wait bool) *connection {
	c.mu.Lock()
	live, up := c.live, c.up
	c.mu.Unlock()
	if live != nil || !wait {
		return live
	}
	select {
	case <-up:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return c.connection(ctx, false)
}

func classify(err error) error {
	if failure, ok := errors.AsType[*companion.Error](err); ok && failure.Code == wire.Refused {
		return gateway.Permanent(err)
	}
	return err
}
