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
)

// A preview is what a chat has been shown of the answer under way.
type preview struct {
	text            string
	shownAt, typeAt time.Time
	messageID       int64 // of the message that grows, in a group
	noDrafts        bool  // the server has refused one
}

// Preview shows the answer so far: as a draft with a stop button in a private
// chat, and as a message that is edited in a group. While the text stands
// still, the bot is shown as typing.
func (c *Channel) Preview(ctx context.Context, chatID, markdown string) error {
	p := c.takePreview(chatID)
	defer func() { c.keepPreview(chatID, p) }()

	to, age := parsePlace(chatID), time.Since(p.shownAt)
	parts := c.Format(chat.Reply{To: chat.Address{Channel: Name, Chat: chatID}, Text: markdown, Markdown: true})
	switch {
	case len(parts) == 0 || p.noDrafts:
	case to.isGroup():
		if pace, _ := c.Pace(chatID); parts[0].Text != p.text && age >= pace {
			return c.growMessage(ctx, &p, parts[0])
		}
	case parts[len(parts)-1].Text != p.text || age >= draftLasts:
		return c.showDraft(ctx, &p, parts[len(parts)-1])
	}
	if time.Since(p.typeAt) < typingLasts {
		return nil
	}
	p.typeAt = time.Now()
	return c.api.call(ctx, "sendChatAction", struct {
		place
		Action string `json:"action"`
	}{to, "typing"}, nil)
}

func (c *Channel) showDraft(ctx context.Context, p *preview, part chat.Reply) error {
	_, err := c.sendText(ctx, "sendMessageDraft", part, outgoing{DraftID: 1, CanStop: true})
	if err == nil {
		p.text, p.shownAt = part.Text, time.Now()
	}
	p.noDrafts = refused(err, http.StatusNotFound) || refused(err, http.StatusBadRequest)
	return err
}

func (c *Channel) growMessage(ctx context.Context, p *preview, part chat.Reply) (err error) {
	// If the end of the turn cut off the first call, the message would stand with nobody knowing its id.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if p.messageID == 0 {
		p.messageID, err = c.sendText(ctx, "sendMessage", part, outgoing{})
	} else {
		_, err = c.sendText(ctx, "editMessageText", part, outgoing{MessageID: p.messageID})
	}
	if p.shownAt = time.Now(); err == nil {
		p.text = part.Text
	}
	return err
}

func (c *Channel) takePreview(chatID string) preview {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.previews[chatID]
	delete(c.previews, chatID)
	return p
}

func (c *Channel) keepPreview(chatID string, p preview) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.previews[chatID] = p
}
