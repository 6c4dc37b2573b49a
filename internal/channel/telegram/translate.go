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
	case u.Edited != nil && u.Edited.EditDate != 0 && u.Edited.Text+u.Edited.Caption != "":
		// Telegram also reports edits that change no word, as for a reaction. Those get an id that has been seen.
		m := u.Edited
		id = fmt.Sprintf("%d:%d:%d:%x", c.botID, m.Chat.ID, m.ID, crc32.ChecksumIEEE([]byte(m.Text+m.Caption)))
		message, ok, err = c.read(ctx, id, bundle{{Message: m}})
		message.Text, message.Files, message.Literal = "[edited an earlier message]\n"+message.Text, nil, true
		message.At = time.Unix(m.EditDate, 0)
		return message, ok, err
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

func (c *Channel) read(ctx context.Context, id string, b bundle) (message chat.Message, ok bool, err error) {
	first := b[0].Message
	if first.From.ID == 0 || first.From.IsBot || first.SenderChat != nil { // nobody whose rights could be known
		return message, false, nil
	}
	inGroup := first.place().isGroup()
	if inGroup {
		id += "#" + decimal(first.ID)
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

	addressed := !inGroup
	// In a topic, a message that replies to nothing comes as a reply to the topic's creation.
	if original := first.ReplyTo; original != nil && original.TopicCreated == nil {
		addressed = addressed || original.From.ID == c.botID
		message.Quote = original.words()
		if message.Files == nil && original.From.ID != c.botID {
			message.Files = original.files()
			if len(message.Files) > 0 && message.Files[0].Voice { // its transcript will follow, and is not the speaker's
				message.Text += "\n[about this voice note from " + original.From.name() + "]"
			}
		}
	}
	message.Quote = cmp.Or(first.Quote.Text, message.Quote)

	if first.Forwarded != nil { // its mentions and commands are somebody else's
		message.Text, message.Literal = "[forwarded from "+first.Forwarded.name()+"]\n"+message.Text, true
		return message, addressed, nil
	}
	message.Literal = first.ViaBot != nil
	if strings.Contains(message.Text, "@") && (inGroup || strings.HasPrefix(message.Text, "/")) {
		username, err := c.Username(ctx)
		if err != nil {
			return message, false, err
		}
		if name, bot, found := strings.Cut(strings.Fields(message.Text)[0], "@"); found && chat.LooksLikeCommand(name) {
			message.Text = name + message.Text[len(name)+1+len(bot):]
			return message, strings.EqualFold(bot, username), nil
		}
		if rest, found := chat.CutMention(message.Text, username); found && inGroup {
			message.Text, addressed = cmp.Or(rest, message.Text), true
		}
	}
	return message, addressed || chat.LooksLikeCommand(message.Text), nil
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
