package telegram

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/markup"
)

// translate makes a message of a bundle. It is not ok if there is nothing in it for the bot to answer.
func (c *Channel) translate(ctx context.Context, b bundle) (message chat.Message, ok bool, err error) {
	// With its last update's id, a bundle that has grown across a crash is repeated rather than cut short.
	id := decimal(c.botID) + ":" + decimal(b.last().ID)
	switch u := b[0]; {
	case u.Message != nil:
		return c.read(ctx, id, b)
	case u.Edited != nil:
		return c.readEdit(ctx, u.Edited)
	case u.Press != nil && u.Press.Message != nil && u.Press.Data != "":
		return envelope(id, u.Press.Message.place(), u.Press.From, u.Press.Data), true, nil
	case u.Stop != nil && !u.Stop.place().isGroup(): // a private chat has its user's id
		return envelope(id, place{u.Stop.Chat.ID, u.Stop.Thread}, u.Stop.Chat, "/stop"), true, nil
	}
	return message, false, nil
}

func envelope(id string, in place, from user, text string) chat.Message {
	m := chat.Message{
		ID:     id,
		From:   chat.Address{Channel: Name, Chat: in.String()},
		Sender: chat.Sender{Source: decimal(from.ID), Name: from.name(), Discreet: in.isGroup()},
		At:     time.Now(),
		Text:   text,
	}
	if in.isGroup() {
		m.Group = decimal(in.Chat)
	}
	return m
}

func (c *Channel) readEdit(ctx context.Context, m *message) (message chat.Message, ok bool, err error) {
	written := m.written()
	if m.EditDate == 0 || written == "" {
		return message, false, nil
	}
	// Telegram also reports edits that change no word, as for a reaction. Those get an id that has been seen.
	id := fmt.Sprintf("%d:%d:%d:%x", c.botID, m.Chat.ID, m.ID, crc32.ChecksumIEEE([]byte(written)))
	message, ok, err = c.read(ctx, id, bundle{{Message: m}})
	message.At = time.Unix(m.EditDate, 0)
	message.MarkEdited()
	return message, ok, err
}

func (c *Channel) read(ctx context.Context, id string, b bundle) (message chat.Message, ok bool, err error) {
	first := b[0].Message
	if first.From.ID == 0 || first.From.IsBot || first.SenderChat != nil { // nobody whose rights could be known
		return message, false, nil
	}
	inGroup := first.place().isGroup()
	if inGroup {
		id += "#" + decimal(first.ID) // for questionOf
	}
	message = envelope(id, first.place(), first.From, b.words())
	if first.Date != 0 {
		message.At = time.Unix(first.Date, 0)
	}
	for _, u := range b {
		message.Files = append(message.Files, u.Message.files()...)
	}
	if message.Text == "" && message.Files == nil {
		return message, false, nil
	}
	toBot := c.quote(&message, first)
	addressed := toBot || !inGroup
	if first.Forwarded != nil { // its mentions and commands are somebody else's
		message.MarkForwarded(first.Forwarded.name())
		return message, addressed, nil
	}
	message.Literal = first.ViaBot != nil
	ok, err = c.isForBot(ctx, &message, addressed)
	return message, ok, err
}

// quote adds to a message what m replies to, and reports whether the bot wrote that.
func (c *Channel) quote(message *chat.Message, m *message) (toBot bool) {
	message.Quote = m.Quote.Text
	original := m.ReplyTo
	if original == nil || original.TopicCreated != nil { // in a topic, a reply to nothing comes as one to its creation
		return false
	}
	message.Quote = cmp.Or(message.Quote, original.words())
	if original.From.ID == c.botID {
		return true
	}
	message.ReferTo(original.files(), original.From.name())
	return false
}

// isForBot takes the bot's name out of a command or a mention. addressed is whether the message is for it without either.
func (c *Channel) isForBot(ctx context.Context, m *chat.Message, addressed bool) (bool, error) {
	inGroup := m.Group != ""
	mayNameBot := inGroup || strings.HasPrefix(m.Text, "/")
	if !mayNameBot || !strings.Contains(m.Text, "@") {
		return addressed || chat.LooksLikeCommand(m.Text), nil
	}
	username, err := c.Username(ctx)
	if err != nil {
		return false, err
	}
	firstWord := strings.Fields(m.Text)[0]
	if command, bot, found := strings.Cut(firstWord, "@"); found && chat.LooksLikeCommand(command) {
		m.Text = strings.Replace(m.Text, firstWord, command, 1)
		return strings.EqualFold(bot, username), nil
	}
	if rest, found := chat.CutMention(m.Text, username); found && inGroup {
		m.Text = cmp.Or(rest, m.Text)
		return true, nil
	}
	return addressed || chat.LooksLikeCommand(m.Text), nil
}

// words joins an album's captions, or the pieces of a text.
func (b bundle) words() string {
	var words []string
	for i, u := range b {
		if piece := u.Message.words(); piece != "" {
			// A piece that fills the limit was cut in mid-word, and any other at white space that is gone.
			if len(words) > 0 && markup.Length(b[i-1].Message.Text) < maxText {
				words = append(words, "\n")
			}
			words = append(words, piece)
		}
	}
	return strings.Join(words, "")
}
