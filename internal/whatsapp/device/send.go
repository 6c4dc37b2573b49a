package device

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"

	"claw/internal/companion"
	"claw/internal/whatsapp/wire"
)

// messageID makes the id under which a reply is sent, in the form of WhatsApp Web's. It ends in a
// check value, so any Claw knows it for one of Claw's with nothing to remember, and no two answer each other.
func messageID(replyID string) types.MessageID {
	sum := sha256.Sum256([]byte(replyID))
	return sealed(fmt.Sprintf("%s%X", whatsmeow.WebMessageIDPrefix, sum[:6]))
}

func sealed(head string) types.MessageID {
	sum := sha256.Sum256([]byte("claw " + head))
	return fmt.Sprintf("%s%X", head, sum[:3])
}

func isOurs(id types.MessageID) bool {
	const head, check = 16, 6
	return len(id) == head+check && sealed(id[:head]) == id
}

func address(chat string) types.JID {
	user, server, found := strings.Cut(chat, "@")
	if !found {
		server = types.DefaultUserServer
	}
	return types.NewJID(user, server)
}

// sendText sends no link preview: to make one is to fetch whatever address a misled model has written.
func (d *device) sendText(ctx context.Context, out wire.Outgoing) (none, error) {
	if info := d.contextFor(out.Chat); info != nil {
		return d.send(ctx, out, &waE2E.Message{ExtendedTextMessage: &waE2E.ExtendedTextMessage{Text: &out.Text, ContextInfo: info}})
	}
	return d.send(ctx, out, &waE2E.Message{Conversation: &out.Text})
}

// contextFor lets a reply disappear like the chat's last message.
func (d *device) contextFor(chat string) *waE2E.ContextInfo {
	if seconds, ok := d.timers.Load(chat); ok {
		return &waE2E.ContextInfo{Expiration: new(seconds.(uint32))}
	}
	return nil
}

func (d *device) send(ctx context.Context, out wire.Outgoing, message *waE2E.Message) (none, error) {
	_, err := d.network.SendMessage(ctx, address(out.Chat), message, whatsmeow.SendRequestExtra{ID: messageID(out.ID)})
	if err != nil && hopeless(err) {
		err = refuse(err)
	}
	return none{}, err
}

// hopeless reports whether a send would fail again, and so hold up its chat for ever.
func hopeless(err error) bool {
	var code int
	if query, ok := errors.AsType[*whatsmeow.IQError](err); ok {
		code = query.Code
	} else if errors.Is(err, whatsmeow.ErrServerReturnedError) { // whatsmeow gives this code only in words
		_, _ = fmt.Sscanf(err.Error(), whatsmeow.ErrServerReturnedError.Error()+" %d", &code)
	}
	passes := slices.Contains([]int{408, 419, 421, 429}, code) // a timeout, a limit, a stale list of members
	noAccount := strings.HasPrefix(err.Error(), "no LID found")
	return (code/100 == 4 && !passes) || noAccount || isAny(err, whatsmeow.ErrNotInGroup, whatsmeow.ErrGroupNotFound, whatsmeow.ErrUnknownServer)
}

func (d *device) typing(ctx context.Context, chat string) (none, error) {
	return none{}, d.network.SendChatPresence(ctx, address(chat), types.ChatPresenceComposing, types.ChatPresenceMediaText)
}

func refuse(err error) error { return &companion.Error{Code: wire.Refused, Message: err.Error()} }

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
