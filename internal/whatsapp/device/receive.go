package device

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"

	"claw/internal/chat"
	"claw/internal/whatsapp/wire"
)

// receive returns once claw has stored the message, or at once if it is none of Claw's business.
func (d *device) receive(ctx context.Context, event *events.Message) error {
	a, err := d.account()
	if err != nil {
		return err
	}
	if !a.listensTo(event.Info) {
		return nil
	}
	m, timer, ok := a.translate(event.Info, d.unsealed(ctx, event))
	if !ok {
		return nil
	}
	author, err := d.person(ctx, a, event.Info)
	if err != nil {
		return err
	}
	for _, address := range []string{cmp.Or(m.Group, author.Number), cmp.Or(m.Group, author.LID)} {
		if timer > 0 {
			d.timers.Store(address, timer)
		} else {
			d.timers.Delete(address)
		}
	}
	_, err = wire.Receive.Do(ctx, d.claw, wire.Incoming{Message: m, Author: author})
	return err
}

// unsealed is an event's message. Phones encrypt an edit once more, with a secret that came with the
// message that it changes, and whatsmeow leaves that to its caller.
func (d *device) unsealed(ctx context.Context, event *events.Message) *waE2E.Message {
	if event.Message.GetSecretEncryptedMessage().GetSecretEncType() != waE2E.SecretEncryptedMessage_MESSAGE_EDIT {
		return event.Message
	}
	edit, err := d.client.DecryptSecretEncryptedMessage(ctx, event)
	if err != nil { // as when that message is older than the link
		d.client.Log.Errorf("An edit cannot be read: %v", err)
	}
	return edit
}

// person gives both names of a sender, as far as the message or an earlier one has told them.
func (d *device) person(ctx context.Context, a account, info types.MessageInfo) (p wire.Person, err error) {
	if info.IsFromMe {
		return wire.Person{Number: a.number.User}, nil
	}
	other := info.SenderAlt
	if other.IsEmpty() {
		other, err = d.client.Store.GetAltJID(ctx, info.Sender.ToNonAD())
	}
	for _, name := range []types.JID{other, info.Sender} {
		switch name.Server {
		case types.DefaultUserServer:
			p.Number = name.User
		case types.HiddenUserServer:
			p.LID = name.ToNonAD().String()
		}
	}
	return p, err
}

// is reports whether an address is the account's, by either name and on any device.
func (a account) is(jid types.JID) bool {
	return jid.User != "" && (jid.ToNonAD() == a.number || jid.ToNonAD() == a.lid)
}

// named is like is, for an address that a message holds as text.
func (a account) named(address string) bool {
	jid, err := types.ParseJID(address)
	return err == nil && a.is(jid)
}

// listensTo says whether a message could be for Claw, going by who wrote it where.
func (a account) listensTo(info types.MessageInfo) bool {
	if isOurs(info.ID) {
		return false
	}
	if a.own { // "from me" is all that the owner writes to anyone
		return info.IsFromMe && a.is(info.Chat)
	}
	isPerson := func(jid types.JID) bool {
		return (jid.Server == types.DefaultUserServer || jid.Server == types.HiddenUserServer) && !jid.IsBot()
	}
	return !info.IsFromMe && isPerson(info.Sender) && (isPerson(info.Chat) || info.Chat.Server == types.GroupServer)
}

// translate gives all of a message but its sender, and its chat's timer for disappearing messages.
// It is not ok if there is nothing in it for Claw to answer.
func (a account) translate(info types.MessageInfo, message *waE2E.Message) (m chat.Message, timer uint32, ok bool) {
	change := message.GetProtocolMessage()
	edited := change.GetType() == waE2E.ProtocolMessage_MESSAGE_EDIT
	if edited {
		message = change.GetEditedMessage()
	}
	c := read(message)
	if strings.TrimSpace(c.text) == "" && (c.files == nil || edited) {
		return m, 0, false
	}
	quoted := read(c.context.GetQuotedMessage())
	m = chat.Message{
		ID: info.ID, Sender: chat.Sender{Name: info.PushName}, At: info.Timestamp,
		Text: c.text, Quote: quoted.text, Files: c.files, Literal: c.literal || edited,
	}
	if !edited && !isOurs(c.context.GetStanzaID()) {
		m.ReferTo(quoted.files, "")
	}
	if info.Chat.Server == types.GroupServer {
		m.Group = info.Chat.String()
	}
	if c.context.GetIsForwarded() { // its mentions and commands are somebody else's
		m.MarkForwarded("")
		ok = m.Group == ""
	} else {
		ok = m.Group == "" || a.isAddressed(&m, c.context)
	}
	if edited {
		m.MarkEdited()
	}
	return m, c.context.GetExpiration(), ok
}

// isAddressed reports whether a message in a group is for Claw, and takes a mention of Claw out of it.
func (a account) isAddressed(m *chat.Message, info *waE2E.ContextInfo) bool {
	if slices.ContainsFunc(info.GetMentionedJID(), a.named) {
		rest, _ := chat.CutMention(m.Text, a.number.User)
		rest, _ = chat.CutMention(rest, a.lid.User)
		m.Text = cmp.Or(rest, m.Text)
		return true
	}
	repliesToClaw := a.named(info.GetParticipant())
	return repliesToClaw || (!m.Literal && chat.LooksLikeCommand(m.Text))
}
