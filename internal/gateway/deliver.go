package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/store"
)

// deliver sends what is left of a parcel, and marks each part once it has gone.
func (g *Gateway) deliver(ctx context.Context, c *courier, p parcel) error {
	p.reply.To = c.to
	if file := p.reply.File; file != nil {
		p.reply.Open = func() (io.ReadCloser, error) {
			content, _, err := g.Spaces.Open(file.Space, file.Path)
			if err != nil {
				return nil, Permanent(err)
			}
			return content, nil
		}
	}
	parts, _ := format(c.link.channel, p.reply) // Recover has logged it
	for i := p.partsSent; i < len(parts); i++ {
		parts[i].ID = p.reply.ID + "-" + strconv.Itoa(i)
		err := g.sendPart(ctx, c, parts[i])
		if IsPermanent(err) {
			slog.Warn("a reply cannot be delivered", "channel", c.to.Channel, "error", err)
			if parts[i].File != nil {
				g.relay(relay{To: c.to, Reply: &chat.Reply{Text: fmt.Sprintf("%s could not be sent: %v", parts[i].File.Name, err)}})
			}
		} else if err != nil {
			return err
		}
		if p.seq > 0 && i+1 < len(parts) {
			if err := g.mark(`UPDATE outbox SET parts_sent = $2 WHERE seq = $1 AND parts_sent < $2`, p.seq, i+1); err != nil {
				return err
			}
		}
	}
	if p.seq == 0 {
		return nil
	}
	return g.mark(`DELETE FROM outbox WHERE seq = $1`, p.seq)
}

// mark records a send. Neither a shutdown nor a lost lease may come between the two, or the reply would be sent again.
func (g *Gateway) mark(query string, args ...any) error {
	write := func(tx *store.Tx) error { return tx.Exec(query, args...) }
	if g.DB.Write(context.Background(), write) == nil {
		return nil
	}
	return g.persist(g.work, 1, write)
}

// sendPart tries until the part has gone, is refused for good, or must wait for its reader.
func (g *Gateway) sendPart(ctx context.Context, c *courier, part chat.Reply) error {
	for failures := 1; ; failures++ {
		if !c.link.pace.wait(ctx, c.to.Chat) {
			return context.Cause(ctx)
		}
		if !c.link.reaches(c.to.Chat) {
			return ErrAway
		}
		if store.Lapsed(ctx) {
			return store.ErrLeaseLost
		}
		err := send(ctx, c.link.channel, part)
		if err == nil || IsPermanent(err) || errors.Is(err, ErrAway) {
			return err
		}
		wait, wake := clock.Backoff(failures, sendRetry), c.retry
		if asked, ok := errors.AsType[RetryAfter](err); ok {
			wait, wake = time.Duration(asked), nil
		}
		if ctx.Err() == nil {
			slog.Warn("cannot send; trying again", "channel", c.to.Channel, "in", wait, "error", err)
		}
		if !wake.Sleep(ctx, wait) {
			return context.Cause(ctx)
		}
	}
}

// format leaves a reply that its Formatter panics on as it is: the row would end the gateway again at every start.
func format(channel Channel, reply chat.Reply) (parts []chat.Reply, err error) {
	defer action.Recover(&err)
	parts = []chat.Reply{reply}
	if formatter, ok := channel.(Formatter); ok && !reply.Empty() {
		parts = formatter.Format(reply)
	}
	return parts, nil
}

func send(ctx context.Context, channel Channel, part chat.Reply) (err error) {
	defer action.Recover(&err)
	return channel.Send(ctx, part)
}

func (g *Gateway) preview(c *courier, markdown string) {
	if !c.link.pace.spare(c.to.Chat) {
		return
	}
	ctx, cancel := context.WithTimeout(g.work, 5*time.Second)
	defer cancel()
	err := c.link.channel.(Previewer).Preview(ctx, c.to.Chat, markdown)
	if asked, ok := errors.AsType[RetryAfter](err); ok {
		clock.Sleep(g.work, time.Duration(asked))
	} else if err != nil {
		slog.Debug("cannot preview", "channel", c.to.Channel, "error", err)
	}
}
