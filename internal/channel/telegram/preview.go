package telegram

import (
	"context"
	"net/http"
	"time"

	"claw/internal/chat"
)

const (
	typingLasts = 4 * time.Second  // Telegram shows it for 5
	draftLasts  = 20 * time.Second // Telegram shows it for 30
	// abandoned is the silence that shows a preview's turn to have ended without a reply to its chat.
	abandoned = 15 * time.Second
)

// A preview is what a chat has been shown of the answer under way.
type preview struct {
	text                      string
	draftAt, typingAt, keptAt time.Time
	messageID                 int64 // of the message that grows, in a group
	noDrafts                  bool  // the server has refused one
}

// Preview shows the answer so far: as a draft with a stop button in a private
// chat, and as a message that is edited in a group. While the text stands
// still, the bot is shown as typing.
func (c *Channel) Preview(ctx context.Context, chatID, markdown string) error {
	p := c.takePreview(ctx, chatID)
	defer func() { c.keepPreview(chatID, p) }()

	to := parsePlace(chatID)
	parts := c.Format(chat.Reply{To: chat.Address{Channel: Name, Chat: chatID}, Text: markdown, Markdown: true})
	switch {
	case len(parts) == 0 || p.noDrafts:
	case to.isGroup():
		if parts[0].Text != p.text {
			return c.growMessage(ctx, &p, parts[0])
		}
	case parts[len(parts)-1].Text != p.text || time.Since(p.draftAt) >= draftLasts:
		return c.showDraft(ctx, &p, parts[len(parts)-1])
	}
	if time.Since(p.typingAt) < typingLasts {
		return nil
	}
	p.typingAt = time.Now()
	return c.api.call(ctx, "sendChatAction", struct {
		place
		Action string `json:"action"`
	}{to, "typing"}, nil)
}

func (c *Channel) showDraft(ctx context.Context, p *preview, part chat.Reply) error {
	err := c.sendText(ctx, "sendMessageDraft", part, outgoing{DraftID: 1, CanStop: true}, nil)
	if err == nil {
		p.text, p.draftAt = part.Text, time.Now()
	}
	p.noDrafts = refused(err, http.StatusNotFound) || refused(err, http.StatusBadRequest)
	return err
}

func (c *Channel) growMessage(ctx context.Context, p *preview, part chat.Reply) (err error) {
	if p.messageID == 0 {
		var sent message
		err = c.sendText(ctx, "sendMessage", part, outgoing{}, &sent)
		p.messageID = sent.ID
	} else {
		err = c.sendText(ctx, "editMessageText", part, outgoing{MessageID: p.messageID}, nil)
	}
	if err == nil {
		p.text = part.Text
	}
	return err
}

// takePreview removes a chat's preview from the channel's keeping, and returns it unless it was abandoned.
func (c *Channel) takePreview(ctx context.Context, chatID string) preview {
	c.mu.Lock()
	p := c.previews[chatID]
	delete(c.previews, chatID)
	c.mu.Unlock()
	if time.Since(p.keptAt) < abandoned {
		return p
	}
	if p.messageID != 0 {
		c.deleteMessage(ctx, chatID, p.messageID)
	}
	return preview{}
}

func (c *Channel) keepPreview(chatID string, p preview) {
	p.keptAt = time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.previews[chatID] = p
}

func (c *Channel) deleteMessage(ctx context.Context, chatID string, messageID int64) {
	c.attempt(ctx, "deleteMessage", outgoing{place: place{Chat: parsePlace(chatID).Chat}, MessageID: messageID})
}
