package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/markup"
)

// Telegram's limits, in UTF-16 units.
const (
	maxText    = 4096
	maxCaption = 1024
)

// outgoing holds the parameters of the calls that send or edit a message.
type outgoing struct {
	place
	MessageID   int64         `json:"message_id,omitempty"`
	DraftID     int64         `json:"draft_id,omitempty"`
	CanStop     bool          `json:"can_stop,omitempty"`
	Text        string        `json:"text,omitempty"`
	Caption     string        `json:"caption,omitempty"`
	ParseMode   string        `json:"parse_mode,omitempty"`
	LinkPreview linkPreview   `json:"link_preview_options,omitzero"`
	ReplyTo     replyTo       `json:"reply_parameters,omitzero"`
	Keyboard    *keyboardRows `json:"reply_markup,omitempty"`
}

type linkPreview struct {
	Disabled bool `json:"is_disabled"`
}

type replyTo struct {
	MessageID int64 `json:"message_id"`
	EvenGone  bool  `json:"allow_sending_without_reply"`
}

type keyboardRows struct {
	Rows [][]button `json:"inline_keyboard"`
}

type button struct {
	Text string `json:"text"`
	Data string `json:"callback_data"`
}

// Format renders a reply as Telegram's HTML, in parts that Telegram takes.
func (c *Channel) Format(reply chat.Reply) []chat.Reply {
	parts := markup.Telegram().Format(reply, maxText, maxCaption)
	for i := 1; i < len(parts); i++ {
		parts[i].Answers = nil // only the first part points at the question
	}
	return parts
}

// Send delivers one part from Format.
func (c *Channel) Send(ctx context.Context, reply chat.Reply) error {
	shown := c.takePreview(ctx, reply.To.Chat)
	err := c.deliver(ctx, reply, shown.messageID)
	if err != nil && shown.messageID != 0 {
		c.keepPreview(reply.To.Chat, shown)
	}
	// A bad token is not among these: the reply keeps until the owner has mended it.
	if refused(err, http.StatusBadRequest) || refused(err, http.StatusForbidden) || refused(err, http.StatusRequestEntityTooLarge) {
		return gateway.Permanent(err)
	}
	return err
}

// deliver sends a reply, which replaces the message that previewed it, if any.
func (c *Channel) deliver(ctx context.Context, reply chat.Reply, previewID int64) error {
	if previewID != 0 && reply.Markdown && reply.File == nil && !reply.Alert {
		err := c.sendText(ctx, "editMessageText", reply, outgoing{MessageID: previewID}, nil)
		if !refused(err, http.StatusBadRequest) { // else somebody has deleted the preview
			return err
		}
	}
	var err error
	if reply.File != nil {
		err = c.sendFile(ctx, reply)
	} else {
		err = c.sendText(ctx, "sendMessage", reply, outgoing{}, nil)
	}
	if err == nil && previewID != 0 {
		c.deleteMessage(ctx, reply.To.Chat, previewID)
	}
	return err
}

// sendText sends or edits. The result may be nil.
func (c *Channel) sendText(ctx context.Context, method string, reply chat.Reply, out outgoing, result any) error {
	// To preview a link Telegram fetches it, and so would carry off whatever a misled model had put into it.
	out.LinkPreview.Disabled = true
	err := c.sendMending(ctx, reply, out, func(out outgoing) error { return c.api.call(ctx, method, out, result) })
	if refused(err, http.StatusBadRequest, "message is not modified") {
		return nil
	}
	return err
}

// sendMending fills in a reply and sends it, mending each thing that Telegram objects to once.
func (c *Channel) sendMending(ctx context.Context, reply chat.Reply, out outgoing, send func(outgoing) error) error {
	out.place, out.Text, out.Keyboard = parsePlace(reply.To.Chat), reply.Text, keyboard(reply.Buttons)
	if reply.Plain != "" {
		out.ParseMode = "HTML"
	}
	if out.isGroup() && len(reply.Answers) > 0 && out.MessageID == 0 {
		out.ReplyTo = questionOf(reply.Answers[len(reply.Answers)-1])
	}
	for {
		err := send(out)
		r, ok := errors.AsType[*refusal](err)
		switch {
		case !ok || r.Code != http.StatusBadRequest:
			return err
		case r.Parameters.MigrateTo != 0 && r.Parameters.MigrateTo != out.Chat:
			if err := c.move(ctx, out.Chat, r.Parameters.MigrateTo); err != nil {
				return err
			}
			out.place, out.ReplyTo = place{Chat: r.Parameters.MigrateTo}, replyTo{}
		case out.Topic != 0 && refused(err, r.Code, "thread not found", "TOPIC_CLOSED", "TOPIC_DELETED"):
			out.Topic, out.ReplyTo = 0, replyTo{}
		case out.ParseMode != "" && !refused(err, r.Code, "not modified", "not found"):
			// Markup fails in many wordings, and the text is worth more than its looks.
			out.Text, out.ParseMode = reply.Plain, ""
		default:
			return err
		}
	}
}

// move tells the gateway that a group has become a supergroup.
func (c *Channel) move(ctx context.Context, from, to int64) error {
	c.mu.Lock()
	inbox := c.inbox
	c.mu.Unlock()
	if inbox == nil {
		return fmt.Errorf("chat %d has moved, and the channel is not running", from)
	}
	return inbox.Move(ctx, decimal(from), decimal(to))
}

// questionOf finds the Telegram message in the id of a chat.Message from a group, which ends in "#" and its number.
func questionOf(id string) replyTo {
	_, number, _ := strings.Cut(id, "#")
	messageID, err := strconv.ParseInt(number, 10, 64)
	return replyTo{messageID, err == nil}
}

// keyboard puts up to three buttons side by side, and more than that one below the other.
func keyboard(buttons []chat.Button) *keyboardRows {
	if len(buttons) == 0 {
		return nil
	}
	k := &keyboardRows{}
	for i, b := range buttons {
		if i == 0 || len(buttons) > 3 {
			k.Rows = append(k.Rows, nil)
		}
		row := &k.Rows[len(k.Rows)-1]
		*row = append(*row, button{cmp.Or(b.Label, b.Command), b.Command})
	}
	return k
}
