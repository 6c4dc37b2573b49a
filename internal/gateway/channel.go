package gateway

import (
	"context"
	"errors"
	"io"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

// A Channel translates between Claw and one outside service. Queueing, order,
// retry, pacing and permissions are the gateway's.
type Channel interface {
	Name() string
	// Run receives until ctx ends. It calls Inbox.Ready once it is connected.
	// After an error it is run again, with back-off, unless the error is Permanent.
	Run(ctx context.Context, in Inbox) error
	// Send delivers one reply. Calls for one chat come in order, one at a time.
	// An error is retried with back-off, unless it is Permanent, RetryAfter or ErrAway.
	Send(ctx context.Context, reply chat.Reply) error
}

// An Inbox is the gateway as a channel sees it.
type Inbox interface {
	// Accept returns nil once the messages are stored, answered or refused, and
	// only then may the channel acknowledge them. After an error it must not:
	// the sender has been told or will be answered, and may deliver them again.
	Accept(ctx context.Context, messages ...chat.Message) error
	// Ready reports that the channel is connected, and sends what waits for it.
	Ready()
	// Resume sends what waits for a chat that was away.
	Resume(chatID string)
	// Flush returns once what this gateway has for a chat so far has gone or must wait for its reader, or when ctx ends.
	Flush(ctx context.Context, chatID string)
	// Move follows a chat that the service gave a new id.
	Move(ctx context.Context, oldChatID, newChatID string) error
	// Commands lists the commands that users of a rank may type, for a menu.
	Commands(rank chat.Rank) []Command
}

// A Command is a line of a menu.
type Command struct {
	Name  string `json:"name"`
	Usage string `json:"usage,omitempty"`
	Help  string `json:"help"`
}

// A Formatter turns a reply into the parts that its service takes: rendered,
// and none too long. The same reply must always give the same parts.
type Formatter interface {
	Format(reply chat.Reply) []chat.Reply
}

// A Pacer states the least average time between sends: to one chat, and to all.
type Pacer interface {
	Pace(chatID string) (perChat, overall time.Duration)
}

// A Previewer shows that an answer is under way. It is called about once a
// second while a turn runs, never during a Send to that chat, with the Markdown
// so far, which is empty until the model writes. A quick turn gets no call.
type Previewer interface {
	Preview(ctx context.Context, chatID, markdown string) error
}

// A Watcher follows a turn event by event. Watch must not block.
type Watcher interface {
	Watch(chatID string, event chat.Event)
}

// A Host is a channel whose clients connect to this very process, as opposed
// to one that holds the single connection to a service. It runs on every
// gateway, and it also gets final replies that are empty.
type Host interface {
	// Holds reports whether a Send to the chat would reach someone from here.
	Holds(chatID string) bool
}

// An Awaiter is a Host that can tell whether one of its clients asked for a reply.
// Where a chat has clients at several gateways, that gateway then sends it.
type Awaiter interface {
	Awaits(reply chat.Reply) bool
}

// A Stayer is a Host some of whose clients leave as soon as they have their own answer, as `claw send` does.
type Stayer interface {
	// Stays reports whether the chat has a client here that is not one of those.
	Stays(chatID string) bool
}

// A Keeper is a channel whose replies are not sent, but wait in a table of its own to be asked for.
// Keep gets each stored reply, an empty one too, in place of the outbox and as part of the same transaction.
type Keeper interface {
	Keep(tx *store.Tx, reply chat.Reply) error
}

// A Grouper is a channel that has groups, and tells them from private chats.
type Grouper interface {
	IsGroup(chatID string) bool
}

// A Fetcher downloads an incoming file by its Ref, once the sender is known and the message is stored.
type Fetcher interface {
	Fetch(ctx context.Context, file chat.File) (io.ReadCloser, error)
}

// ErrAway from Send keeps the chat's replies until Inbox.Resume.
var ErrAway = errors.New("nobody is connected to this chat")

// RetryAfter is an error from Run, Send or Preview that names the wait which the service asked for.
type RetryAfter time.Duration

func (d RetryAfter) Error() string { return "asked to wait " + time.Duration(d).String() }

// Permanent marks an error that no retry can mend. From Run it stops the channel
// and is reported to the owner; from Send it drops the reply.
func Permanent(err error) error { return permanent{err} }

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// IsPermanent reports whether err is marked Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }

// Parked marks an error from Run that says what the channel waits for. It is run again at once, and does the waiting itself.
func Parked(err error) error { return parked{err} }

type parked struct{ error }

func (p parked) Unwrap() error { return p.error }

// Alarming marks an error from Run that is retried, but that the owner should hear of once.
func Alarming(err error) error { return alarming{err} }

type alarming struct{ error }

func (a alarming) Unwrap() error { return a.error }
