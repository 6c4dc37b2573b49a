// Package telegram is the Telegram channel: a bot that long-polls the Bot API.
//
// A chat's address is its id in decimal, or "id:topic" within a topic. A
// sender's source is their user id.
package telegram

import (
	"context"
	"iter"
	"strconv"
	"strings"
	"sync"
	"time"

	"claw/internal/config"
	"claw/internal/gateway"
)

// Name is the channel's name in addresses and in the configuration.
const Name = "telegram"

// A Channel is one bot.
type Channel struct {
	// Owners, if set, yields the sources that are the owner, and again whenever they may have changed.
	Owners func(context.Context) iter.Seq[[]string]

	api   client
	cfg   config.Telegram
	botID int64

	backlog backlog // Run's alone

	mu       sync.Mutex
	inbox    gateway.Inbox // nil until Run
	username string        // empty until asked for
	previews map[string]preview
}

var _ interface {
	gateway.Channel
	gateway.Formatter
	gateway.Pacer
	gateway.Previewer
	gateway.Fetcher
	gateway.Grouper
} = (*Channel)(nil)

// New makes the channel. It contacts nobody.
func New(cfg config.Telegram) *Channel {
	prefix, _, _ := strings.Cut(cfg.BotToken, ":")
	botID, _ := strconv.ParseInt(prefix, 10, 64) // Telegram refuses a token that has no id
	return &Channel{api: newClient(cfg), cfg: cfg, botID: botID, backlog: newBacklog(), previews: map[string]preview{}}
}

// Check asks Telegram whether it takes the token, and returns the bot's username.
func Check(ctx context.Context, cfg config.Telegram) (username string, err error) {
	c := New(cfg)
	defer c.api.transport.CloseIdleConnections()
	return c.Username(ctx)
}

// Name is "telegram".
func (c *Channel) Name() string { return Name }

// Username is the bot's name without the "@", as in https://t.me/NAME. Telegram is asked once.
func (c *Channel) Username(ctx context.Context) (string, error) {
	c.mu.Lock()
	me := user{Username: c.username}
	c.mu.Unlock()
	if me.Username != "" {
		return me.Username, nil
	}
	if err := c.api.call(ctx, "getMe", struct{}{}, &me); err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.username = me.Username
	return me.Username, nil
}

// Pace keeps to Telegram's limits: a message a second in a chat, 20 a minute in a group, 30 a second in all.
func (c *Channel) Pace(chatID string) (perChat, overall time.Duration) {
	switch {
	case !c.cfg.Pace:
		return 0, 0
	case parsePlace(chatID).isGroup():
		return time.Minute / 20, time.Second / 30
	}
	return time.Second, time.Second / 30
}

// A place is a chat, or a topic in one.
type place struct {
	Chat  int64 `json:"chat_id"`
	Topic int64 `json:"message_thread_id,omitempty"`
}

// parsePlace gives chat 0, which Telegram refuses, for an address that is none of its own.
func parsePlace(chatID string) (p place) {
	id, topic, inTopic := strings.Cut(chatID, ":")
	p.Chat, _ = strconv.ParseInt(id, 10, 64)
	if inTopic {
		p.Topic, _ = strconv.ParseInt(topic, 10, 64)
	}
	return p
}

func (p place) String() string {
	if p.Topic == 0 {
		return decimal(p.Chat)
	}
	return decimal(p.Chat) + ":" + decimal(p.Topic)
}

func (p place) isGroup() bool { return p.Chat < 0 }

// IsGroup implements gateway.Grouper.
func (c *Channel) IsGroup(chatID string) bool { return parsePlace(chatID).isGroup() }

func decimal(id int64) string { return strconv.FormatInt(id, 10) }
