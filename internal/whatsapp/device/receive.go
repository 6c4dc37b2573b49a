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
	m, timer, ok := a.translate(event)
	if !ok {
		return nil
	}
	if m.From, err = d.person(ctx, a, event.Info); err != nil {
		return err
	}
	for _, address := range []string{cmp.Or(m.Group, m.From.Number), cmp.Or(m.Group, m.From.LID)} {
		if timer > 0 {
			d.timers.Store(address, timer)
		} else {
			d.timers.Delete(address)
		}
	}
	_, err = wire.Receive.Do(ctx, d.claw, m)
	return err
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
	if a.own { // "from me" is all that the owner writes to anyone, and all that Claw does
		return info.IsFromMe && a.is(info.Chat) && !isOurs(info.ID)
	}
	isPerson := func(jid types.JID) bool {
		return (jid.Server == types.DefaultUserServer || jid.Server == types.HiddenUserServer) && !jid.IsBot()
	}
	return !info.IsFromMe && isPerson(info.Sender) && (isPerson(info.Chat) || info.Chat.Server == types.GroupServer) && !isOurs(info.ID)
}

// translate gives all of a message but its sender, and its chat's timer for disappearing messages.
// It is not ok if there is nothing in it for Claw to answer.
func (a account) translate(event *events.Message) (m wire.Incoming, timer uint32, ok bool) {
	info, message, prefix := event.Info, event.Message, ""
	if change := message.GetProtocolMessage(); change.GetType() == waE2E.ProtocolMessage_MESSAGE_EDIT {
		message, prefix = change.GetEditedMessage(), "[edited an earlier message]\n"
	}
	if !a.listensTo(info) {
		return m, 0, false
	}
	c := read(message)
	if prefix != "" {
		c.files = nil
	}
	if strings.TrimSpace(c.text) == "" && c.files == nil {
		return m, 0, false
	}
	m = wire.Incoming{ID: info.ID, Name: info.PushName, At: info.Timestamp, Text: c.text, Files: c.files, Literal: c.literal}

	quoted := read(c.context.GetQuotedMessage())
	toClaw := a.named(c.context.GetParticipant())
	if m.Quote = quoted.text; m.Files == nil && prefix == "" && !isOurs(c.context.GetStanzaID()) && quoted.files != nil {
		if m.Files = quoted.files; m.Files[0].Voice { // its transcript will follow, and is not what the speaker says now
			m.Text += "\n[about this earlier voice note]"
		}
	}

	addressed := info.Chat.Server != types.GroupServer
	if !addressed {
		m.Group = info.Chat.String()
	}
	if c.context.GetIsForwarded() { // its mentions and commands are somebody else's
		prefix = "[forwarded]\n"
	} else if !addressed {
		mentioned := slices.ContainsFunc(c.context.GetMentionedJID(), a.named)
		if mentioned {
			rest, _ := chat.CutMention(m.Text, a.number.User)
			rest, _ = chat.CutMention(rest, a.lid.User)
			m.Text = cmp.Or(rest, m.Text)
		}
		addressed = mentioned || toClaw || prefix == "" && !c.literal && chat.LooksLikeCommand(m.Text)
	}
	m.Text, m.Literal = prefix+m.Text, m.Literal || prefix != ""
	return m, c.context.GetExpiration(), addressed
}
