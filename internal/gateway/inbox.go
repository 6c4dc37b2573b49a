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

// MaxQueued is how many unanswered messages one user may have.
const MaxQueued = 1000

// ErrQueueFull refuses a message past MaxQueued.
var ErrQueueFull = chat.Refused.Because(fmt.Sprintf("%d of your messages are still waiting, so this one was not taken. Wait, or send /stop.", MaxQueued))

// ErrTooLarge refuses a message past chat.MaxText.
var ErrTooLarge = chat.Refused.Because(fmt.Sprintf("This message is larger than %d KiB, so it was not taken. Send it as a file.", chat.MaxText>>10))

// An intake gathers the writes of one Accept, to commit them together.
type intake struct {
	g      *Gateway
	writes []func(*store.Tx) error
	held   []chat.Message // those that the writes would store
}

func (g *Gateway) accept(ctx context.Context, channel string, messages []chat.Message) error {
	in := intake{g: g}
	for _, m := range messages {
		m.From.Channel = channel
		if err := in.take(ctx, m); err != nil {
			return err
		}
	}
	defer runtime.Gosched() // so that a lane just started runs here and now, not after another thread has woken
	return in.commit(ctx)
}

func (in *intake) take(ctx context.Context, m chat.Message) error {
	g := in.g
	call, err := in.identify(ctx, m)
	if err != nil {
		g.notStored(ctx, m, err)
		return err
	}
	command := g.Actions.Command(call)
	switch {
	case len(m.Text) > chat.MaxText:
		err = ErrTooLarge
	case command != nil:
		err = cmp.Or(command.Check(call), stale(call.Message, command))
	case strings.TrimSpace(call.Message.Text) == "" && len(m.Files) == 0:
		err = chat.Refused.Because("The message is empty.")
	default:
		call.Message.Literal = true // what was not a command when it came must not be one when its turn comes
		err = g.Actions.Policy.Check(call.User, access.Chat())
	}
	if err != nil {
		if in.firstSeen(ctx, call) {
			g.answer(ctx, call, chat.Reply{}, err)
		}
		return nil
	}

	if command != nil && (command.Mode == action.Instant || command.Mode == action.Aside) {
		// What came before it must be stored first, or /stop would miss it.
		if err := in.commit(ctx); err != nil {
			return err
		}
		if in.firstSeen(ctx, call) {
			g.runAtOnce(ctx, call, command)
		}
		return nil
	}
	in.held = append(in.held, m)
	in.writes = append(in.writes, func(tx *store.Tx) error {
		seq, err := g.enqueue(tx, call)
		if errors.Is(err, ErrQueueFull) {
			tx.OnCommit(func() { g.answer(ctx, call, chat.Reply{}, ErrQueueFull) })
			return nil
		}
		if err == nil && seq == 0 {
			return g.repeated(ctx, tx, call)
		}
		if err == nil && command != nil && command.Mode == action.Interrupting {
			return g.stopBefore(tx, Selection{Conversation: call.Conversation}, seq)
		}
		return err
	})
	return nil
}

const noteReceived = `INSERT INTO received (id, at) VALUES ($1, $2) ON CONFLICT DO NOTHING`

func receipt(m chat.Message) string { return m.From.Channel + ":" + m.ID }

// firstSeen notes the id of a message that is not stored, and reports whether it is new: a /stop that a service
// offers again must not stop what came after it. A Host's client asks again only because it missed the answer.
func (in *intake) firstSeen(ctx context.Context, call *action.Call) bool {
	m := call.Message
	if m.ID == "" || m.AnswerAgain || call.User.Rank == chat.Stranger || in.g.link(m.From.Channel).host != nil {
		return true
	}
	in.writes = append(in.writes, func(tx *store.Tx) error { return tx.Exec(noteReceived, receipt(m), store.Now()) })
	_, err := store.One(in.g.DB.Read(ctx), store.Column[int64], `SELECT at FROM received WHERE id = $1`, receipt(m))
	return err != nil
}

// repeated tells a client that sends a message again, having lost its connection, if another of the chat's clients has taken the answer.
func (g *Gateway) repeated(ctx context.Context, tx *store.Tx, call *action.Call) error {
	m := call.Message
	if l := g.link(m.From.Channel); l.host == nil {
		return nil
	}
	open, err := store.One(tx, store.Column[bool], `SELECT EXISTS (SELECT 1 FROM inbox WHERE conversation = $1 AND REPLACE(message, $4, '') <> message)
		OR EXISTS (SELECT 1 FROM outbox WHERE channel = $2 AND chat = $3 AND REPLACE(reply, $4, '') <> reply)`, call.Conversation, m.From.Channel, m.From.Chat, store.JSON(m.ID))
	if err == nil && !open {
		tx.OnCommit(func() {
			g.answer(ctx, call, chat.Reply{}, chat.Answered.Because("This message has been answered; the answer is in the conversation."))
		})
	}
	return err
}

// stale refuses a command that waited long at its service, as while Claw was down, unless it only reads or stops.
func stale(m chat.Message, command *action.Invocation) error {
	age := time.Since(m.At)
	if age < 10*time.Minute || command.Mode == action.Instant && !command.Private {
		return nil
	}
	return chat.Refused.Because(fmt.Sprintf("/%s was sent %s ago, so it was not run. Send it again if you still want it.", command.Name, age.Round(time.Minute)))
}

func (in *intake) commit(ctx context.Context) error {
	writes, held := in.writes, in.held
	if in.writes, in.held = nil, nil; len(writes) == 0 {
		return nil
	}
	err := in.g.DB.Write(ctx, func(tx *store.Tx) error {
		for _, write := range writes {
			if err := write(tx); err != nil {
				return err
			}
		}
		return nil
	})
	if len(held) == 0 { // only an id or the time of last use was lost, and commands must work on a full disk
		return nil
	}
	if err != nil {
		for _, m := range held {
			in.g.notStored(ctx, m, err)
		}
	}
	return err
}

// notStored tells the sender, once however often the channel offers the message.
func (g *Gateway) notStored(ctx context.Context, m chat.Message, cause error) {
	if ctx.Err() != nil || m.ID != "" && g.couriers.toldBefore(receipt(m)) {
		return
	}
	slog.Error("cannot store a message", "channel", m.From.Channel, "error", cause)
	g.answer(ctx, &action.Call{Message: m}, chat.Reply{}, chat.Refused.Because("Claw cannot store this message now: "+store.Explain(cause)+"."))
}

// identify tidies a message and finds out whose it is.
func (in *intake) identify(ctx context.Context, m chat.Message) (*action.Call, error) {
	g := in.g
	if len(m.Text) > chat.MaxText {
		m.Text = ""
	}
	m.Text, m.Quote = text.Clean(m.Text), text.Clean(text.Head(m.Quote, 8<<10))
	m.Sender.Name = text.Line(m.Sender.Name, 64)
	if m.Group != "" {
		was, err := store.One(g.DB.Read(ctx), store.Column[string], `SELECT was FROM moved_chats WHERE channel = $1 AND chat = $2`, m.From.Channel, m.Group)
		if err == nil {
			m.Conversation, m.Group = m.From.Channel+":"+was+strings.TrimPrefix(m.From.Chat, m.Group), was
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	userID, deviceID := m.Sender.UserID, m.Sender.DeviceID
	if userID == "" {
		device, err := g.Directory.Device(ctx, m.From.Channel, m.Sender.Source)
		switch {
		case errors.Is(err, store.ErrNotFound) && g.StrangersAreGuests && !m.Sender.Discreet:
			guest, err := g.Directory.Guest(ctx, m.From.Channel, m.Sender.Source, cmp.Or(m.Sender.Name, "guest"))
			return newCall(guest, "", m), err
		case errors.Is(err, store.ErrNotFound):
			return newCall(chat.User{}, "", m), nil
		case err != nil:
			return nil, err
		}
		userID, deviceID = device.UserID, device.ID
		if touch := g.Directory.Touch(device); touch != nil {
			in.writes = append(in.writes, touch)
		}
	}
	user, err := g.Directory.User(ctx, userID)
	if errors.Is(err, store.ErrNotFound) {
		err = nil // removed since: a stranger
	}
	return newCall(user, deviceID, m), err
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

// Submit puts work that Claw starts itself into the inbox, as part of tx. Its
// text is never read as a command. It reports false if the message's id came before.
func (g *Gateway) Submit(tx *store.Tx, userID string, m chat.Message) (fresh bool, err error) {
	m.Literal, m.Text = true, text.Clean(m.Text)
	seq, err := g.enqueue(tx, newCall(chat.User{ID: userID}, m.Sender.DeviceID, m))
	return seq > 0, err
}

// enqueue stores a message and returns its place, or 0 if it came before.
func (g *Gateway) enqueue(tx *store.Tx, call *action.Call) (seq int64, err error) {
	m := call.Message
	waiting, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM inbox WHERE user_id = $1`, call.User.ID)
	if err != nil {
		return 0, err
	}
	if waiting >= MaxQueued {
		return 0, ErrQueueFull
	}
	if m.ID != "" {
		added, err := tx.Change(noteReceived, receipt(m), store.Now())
		if added == 0 {
			return 0, err
		}
	}
	tx.OnCommit(func() { g.wake(call.Conversation) })
	return store.One(tx, store.Column[int64], `INSERT INTO inbox (conversation, user_id, device_id, message) VALUES ($1, $2, $3, $4) RETURNING seq`,
		call.Conversation, call.User.ID, call.DeviceID, store.JSON(m))
}

// runAtOnce runs a command that skips the queue.
func (g *Gateway) runAtOnce(ctx context.Context, call *action.Call, command *action.Invocation) {
	if command.Mode == action.Instant {
		reply, err := runCommand(ctx, call, command)
		g.answer(ctx, call, reply, err)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	asides := 0
	for r := range g.runs {
		if r.seq == 0 && r.call.User.ID == call.User.ID {
			asides++
		}
	}
	if !g.open || asides >= 16 {
		go g.answer(ctx, call, chat.Reply{}, chat.Refused.Because("Too many of your commands are running. Try again in a moment."))
		return
	}
	runCtx, r := g.register(g.work, call, 0)
	g.working.Go(func() {
		defer g.unregister(r)
		reply, err := runCommand(runCtx, call, command)
		if err != nil {
			err = cmp.Or(context.Cause(runCtx), err)
		}
		g.answer(g.work, call, reply, err)
	})
}

func runCommand(ctx context.Context, call *action.Call, command *action.Invocation) (chat.Reply, error) {
	result, err := command.Run(ctx, call)
	reply, ok := result.(chat.Reply)
	if !ok {
		reply.Text = action.ForPeople(result)
	}
	return reply, err
}

// answer ends a message that was never stored, with a reply that is not stored either.
func (g *Gateway) answer(ctx context.Context, call *action.Call, reply chat.Reply, err error) {
	m := call.Message
	if call.User.Rank == chat.Stranger && (m.Group != "" || m.Sender.Discreet) {
		if _, unknown := g.Directory.Device(ctx, m.From.Channel, m.Sender.Source); unknown != nil {
			slog.Info("ignored a message", "channel", m.From.Channel, "source", m.Sender.Source, "reason", "the sender is not paired")
			return
		}
	}
	g.Say(ctx, conclude(reply, err, m))
}

// conclude makes the final reply to messages from what their command or turn returned.
func conclude(reply chat.Reply, err error, messages ...chat.Message) chat.Reply {
	if err != nil {
		reply = chat.Reply{Text: err.Error(), Failure: chat.FailureOf(err), Model: reply.Model, Usage: reply.Usage}
	}
	if reply.Failure == chat.Stopped {
		reply.Text = "" // whoever stopped it has had their answer
	}
	reply.To, reply.Final = cmp.Or(reply.To, messages[0].From), true
	for _, m := range messages {
		if m.ID != "" && !m.Background {
			reply.Answers = append(reply.Answers, m.ID)
		}
	}
	return reply
}
