package telegram

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/gateway"
)

const (
	maxBatch = 100 // updates in one answer
	// menuDelay lets the messages that waited for the start be answered first.
	menuDelay = 500 * time.Millisecond
	// gatherStep is the pause between polls while a message is incomplete. Telegram
	// cannot hold such a poll, because the pieces so far are not confirmed.
	gatherStep = 200 * time.Millisecond
)

// Run polls for updates. One is confirmed to Telegram, by the next poll, only after the inbox has accepted it.
func (c *Channel) Run(ctx context.Context, in gateway.Inbox) error {
	c.mu.Lock()
	c.inbox = in
	c.mu.Unlock()
	var errands sync.WaitGroup
	defer errands.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	err := c.receive(ctx, in, &errands)
	switch {
	case ctx.Err() != nil:
		return nil
	case refused(err, http.StatusUnauthorized):
		return gateway.Permanent(err)
	case refused(err, http.StatusConflict):
		return gateway.Alarming(errors.New("another program is using this Telegram bot's token and takes some of its messages. Stop that program, or give each its own bot"))
	}
	return err
}

// receive hands in updates until something fails. What must not hold them up goes to errands.
func (c *Channel) receive(ctx context.Context, in gateway.Inbox, errands *sync.WaitGroup) error {
	updates, err := c.firstPoll(ctx)
	if err != nil {
		return err
	}
	in.Ready()
	errands.Go(func() {
		if clock.Sleep(ctx, menuDelay) {
			c.publishMenus(ctx, in)
		}
	})
	for {
		complete, waiting := c.backlog.gather(updates, time.Now())
		if c.backlog.stuck && len(complete) > 1 {
			complete = complete[:1]
		}
		if err := c.handIn(ctx, in, complete); err != nil {
			c.backlog.stuck = true
			return err
		}
		c.backlog.settle(updates, complete)
		for _, b := range complete {
			if press := b[0].Press; press != nil {
				errands.Go(func() { c.acknowledge(ctx, press) })
			}
		}
		if waiting {
			clock.Sleep(ctx, gatherStep)
		}
		if updates, err = c.poll(ctx, pollSeconds); err != nil {
			return err
		}
	}
}

// firstPoll does not wait, and clears the way of a webhook.
func (c *Channel) firstPoll(ctx context.Context) ([]update, error) {
	updates, err := c.poll(ctx, 0)
	if !refused(err, http.StatusConflict, "webhook") {
		return updates, err
	}
	slog.Warn("removing the Telegram bot's webhook, which keeps it from being polled")
	if err := c.api.call(ctx, "deleteWebhook", struct{}{}, nil); err != nil {
		return nil, err
	}
	return c.poll(ctx, 0)
}

func (c *Channel) poll(ctx context.Context, seconds int) (updates []update, err error) {
	parameters := struct {
		Offset  int64    `json:"offset"`
		Timeout int      `json:"timeout"`
		Allowed []string `json:"allowed_updates"` // else Telegram goes by the last call, whoever made it
	}{c.backlog.offset, seconds, []string{"message", "edited_message", "callback_query", "stopped_message_generation"}}
	err = c.api.call(ctx, "getUpdates", parameters, &updates)
	return updates, err
}

func (c *Channel) handIn(ctx context.Context, in gateway.Inbox, bundles []bundle) error {
	var messages []chat.Message
	flush := func() error {
		if len(messages) == 0 {
			return nil
		}
		return in.Accept(ctx, messages...)
	}
	for _, b := range bundles {
		if m := b[0].Message; m != nil && m.MigrateTo != 0 {
			if err := flush(); err != nil {
				return err
			}
			if err := c.move(ctx, m.Chat.ID, m.MigrateTo); err != nil {
				return err
			}
			messages = nil
			continue
		}
		message, ok, err := c.translate(ctx, b)
		if err != nil {
			return err
		}
		if ok {
			messages = append(messages, message)
		}
	}
	return flush()
}

// acknowledge ends a button's spinner and takes the buttons away. In a group
// they stay, since the one who pressed may have had no say.
func (c *Channel) acknowledge(ctx context.Context, p *press) {
	c.attempt(ctx, "answerCallbackQuery", map[string]string{"callback_query_id": p.ID})
	if m := p.Message; m != nil && !m.place().isGroup() {
		c.attempt(ctx, "editMessageReplyMarkup", outgoing{place: place{Chat: m.Chat.ID}, MessageID: m.ID, Keyboard: &keyboardRows{[][]button{}}})
	}
}

// attempt makes a call that only changes how the chat looks.
func (c *Channel) attempt(ctx context.Context, method string, parameters any) {
	if err := c.api.call(ctx, method, parameters, nil); err != nil && ctx.Err() == nil {
		slog.Debug("a Telegram call failed", "method", method, "error", err)
	}
}
