package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
	"claw/internal/workspace"
)

// Bounds on what a channel says about a message.
const (
	maxQuote = 8 << 10
	maxName  = 64
)

// An intake takes in the messages of one Accept, and commits their writes together.
type intake struct {
	g      *Gateway
	link   *link
	writes []func(*store.Tx) error
	held   []chat.Message // those that the writes would store
}

// Accept implements Inbox.
func (l *link) Accept(ctx context.Context, messages ...chat.Message) error {
	in := intake{g: l.g, link: l}
	for _, m := range messages {
		m.From.Channel = l.name
		if err := in.take(ctx, m); err != nil {
			return err
		}
	}
	return in.commit(ctx)
}

// take refuses a message, runs it at once, or holds it for the inbox.
func (in *intake) take(ctx context.Context, m chat.Message) error {
	// PostgreSQL could never store such a message, and its channel would offer it for ever.
	if names := m.ID + " " + m.From.Chat + " " + m.Group + " " + m.Sender.Source; names != text.Clean(names) {
		slog.Warn("ignored a message", "channel", m.From.Channel, "reason", "its id, chat or sender is not text")
		return nil
	}
	call, err := in.identify(ctx, m)
	if err != nil {
		in.notStored(ctx, m, err)
		return err
	}
	command := in.g.Actions.Command(call)
	refusal := in.check(call, command)
	if len(m.Text) > chat.MaxText {
		refusal = chat.ErrTooLarge
	}
	switch {
	case refusal != nil:
		if in.firstSeen(ctx, call) {
			in.g.answer(ctx, call, chat.Reply{}, refusal)
		}
	case command != nil && (command.Mode == action.Instant || command.Mode == action.Aside):
		// What came before it must be stored first, or /stop would miss it.
		if err := in.commit(ctx); err != nil {
			return err
		}
		if in.firstSeen(ctx, call) {
			in.g.runAtOnce(ctx, call, command)
		}
	default:
		call.Message.Literal = command == nil // what was not a command when it came must not be one when its turn comes
		in.held = append(in.held, m)
		in.writes = append(in.writes, func(tx *store.Tx) error { return in.store(ctx, tx, call, command) })
	}
	return nil
}

// check says why a message is refused. command is nil for a message to the agent.
func (in *intake) check(call *action.Call, command *action.Invocation) error {
	if command != nil {
		return cmp.Or(command.Check(call), stale(call.Message, command))
	}
	if strings.TrimSpace(call.Message.Text) == "" && len(call.Message.Files) == 0 {
		return chat.Refused.Because("The message is empty.")
	}
	return in.g.Actions.Policy.Check(call.User, access.Chat())
}

// stale refuses a command that waited long at its service, as while Claw was down, unless it only reads or stops.
func stale(m chat.Message, command *action.Invocation) error {
	age := time.Since(m.At)
	if age < 10*time.Minute || command.Mode == action.Instant && !command.Private {
		return nil
	}
	return chat.Refused.Because(fmt.Sprintf("/%s was sent %s ago, so it was not run. Send it again if you still want it.", command.Name, age.Round(time.Minute)))
}

func (in *intake) store(ctx context.Context, tx *store.Tx, call *action.Call, command *action.Invocation) error {
	refuse := func(cause error) { tx.OnCommit(func() { in.g.answer(ctx, call, chat.Reply{}, cause) }) }
	seq, err := in.g.enqueue(tx, call)
	switch {
	case errors.Is(err, ErrQueueFull):
		refuse(err)
		return nil
	case err != nil:
		return err
	case seq == 0 && in.link.host != nil:
		// A client sends it again after losing its connection, and another of the chat's clients may have taken the answer.
		open, err := underWay(tx, call)
		if !open {
			refuse(chat.Answered.Because("This message has been answered; the answer is in the conversation."))
		}
		return err
	case seq > 0 && command != nil && command.Mode == action.Interrupting:
		return in.g.stopBefore(tx, Selection{Conversation: call.Conversation}, seq)
	}
	return nil
}

// firstSeen notes the id of a message that is not stored, and reports whether it is new: a /stop that a service
// offers again must not stop what came after it. A Host's client asks again only because it missed the answer.
func (in *intake) firstSeen(ctx context.Context, call *action.Call) bool {
	m := call.Message
	if m.ID == "" || m.AnswerAgain || call.User.Rank == chat.Stranger || in.link.host != nil {
		return true
	}
	in.writes = append(in.writes, func(tx *store.Tx) error {
		_, err := noteReceived(tx, m)
		return err
	})
	_, err := store.One(in.g.DB.Read(ctx), store.Column[int64], `SELECT at FROM received WHERE id = $1`, receipt(m))
	return err != nil
}

// commit makes the writes durable. Lanes start on the messages meanwhile, as only the channel's acknowledgement must wait for the disk.
func (in *intake) commit(ctx context.Context) error {
	writes, held := in.writes, in.held
	in.writes, in.held = nil, nil
	if len(writes) == 0 {
		return nil
	}
	err := in.g.DB.WriteUnsynced(ctx, func(tx *store.Tx) error { return writeAll(tx, writes) })
	if err == nil {
		runtime.Gosched()    // so that a lane just started runs here and now, not after another thread has woken
		err = in.g.DB.Sync() // if this fails the messages are still answered, so their senders are not told to try again
	} else {
		for _, m := range held {
			in.notStored(ctx, m, err)
		}
	}
	if len(held) == 0 { // at most an id or the time of last use was lost, and commands must work on a full disk
		return nil
	}
	return err
}

// notStored tells the sender, once however often the channel offers the message.
func (in *intake) notStored(ctx context.Context, m chat.Message, cause error) {
	if ctx.Err() != nil {
		return
	}
	if told, _ := in.g.refused.ContainsOrAdd(receipt(m), struct{}{}); told && m.ID != "" {
		return
	}
	slog.Error("cannot store a message", "channel", m.From.Channel, "error", cause)
	in.g.answer(ctx, &action.Call{Message: m}, chat.Reply{}, chat.Refused.Because("Claw cannot store this message now: "+store.Explain(cause)+"."))
}

// identify tidies a message and finds out whose it is.
func (in *intake) identify(ctx context.Context, m chat.Message) (*action.Call, error) {
	if len(m.Text) > chat.MaxText {
		m.Text = ""
	}
	m.Text, m.Quote = text.Clean(m.Text), text.Clean(text.Head(m.Quote, maxQuote))
	m.Sender.Name = text.Line(m.Sender.Name, maxName)
	if m.Group != "" {
		was, err := store.One(in.g.DB.Read(ctx), store.Column[string], `SELECT was FROM moved_chats WHERE channel = $1 AND chat = $2`, m.From.Channel, m.Group)
		if err == nil {
			m.Conversation, m.Group = m.From.Channel+":"+was+strings.TrimPrefix(m.From.Chat, m.Group), was
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	user, deviceID, err := in.sender(ctx, m.Sender)
	if errors.Is(err, store.ErrNotFound) {
		err = nil // a stranger
	}
	return newCall(user, deviceID, m), err
}

func (in *intake) sender(ctx context.Context, s chat.Sender) (user chat.User, deviceID string, err error) {
	directory := in.g.Directory
	if s.UserID != "" {
		user, err = directory.User(ctx, s.UserID)
		return user, s.DeviceID, err
	}
	device, err := directory.Device(ctx, in.link.name, s.Source)
	if errors.Is(err, store.ErrNotFound) && in.g.StrangersAreGuests && !s.Discreet {
		user, err = directory.Guest(ctx, in.link.name, s.Source, cmp.Or(s.Name, "guest"))
		return user, "", err
	}
	if err != nil {
		return user, "", err
	}
	if touch := directory.Touch(device); touch != nil {
		in.writes = append(in.writes, touch)
	}
	user, err = directory.User(ctx, device.UserID)
	return user, device.ID, err
}

func newCall(user chat.User, deviceID string, m chat.Message) *action.Call {
	m.Purpose = cmp.Or(m.Purpose, chat.Talk)
	if m.At.IsZero() {
		m.At = time.Now()
	}
	if user.Rank == chat.Member && m.Sender.Name != "" && user.Name == m.From.Channel+" "+m.Sender.Source {
		user.Name = m.Sender.Name // the configuration knows them only by number
	}
	return &action.Call{
		User: user, DeviceID: deviceID, Message: m,
		Conversation: cmp.Or(m.Conversation, m.From.String()), Space: workspace.Of(user.ID, m),
	}
}
