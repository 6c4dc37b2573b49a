// Package action declares what Claw can do. One declaration gives the slash
// command, the model's tool, "tool NAME key=value", the help and the menus,
// and every caller passes the same check when the action runs.
//
// An action's arguments are a struct. Its fields' tags say the rest:
//
//	json:"name"       the name; required unless it has omitempty
//	help:"…"          what the model is told about it
//	enum:"a,b"        the allowed values, in any letter case
//	cmd:"rest"        in a command, takes the rest of the line as typed
//	cmd:"flag"        in a command, given as --name or --name VALUE
//	cmd:"-"           not in the command
//
// Other fields take the command's words in order. For more, the struct may
// implement Parser, Checker and Refiner.
package action

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"claw/internal/access"
	"claw/internal/chat"
)

// A Spec declares an action.
type Spec struct {
	Name    string
	Aliases []string
	Help    string // one line for people; it makes the action a command
	Usage   string // the command's arguments, such as "[status|reset]"
	Hidden  bool   // a command that the help and the menus leave out
	Tool    string // the description for the model; it makes the action a tool
	// Dormant keeps a tool from the model while its feature is off. Run by name, it can say so.
	Dormant bool
	// Bare says when the command also works without its slash, provided that the whole line parses.
	Bare func(*Call) bool

	Permission access.Permission
	// Further lists the permissions that Refine or the action itself may ask for, so that the owner can change them.
	Further []access.Permission
	Private bool // refused in groups

	Mode Mode
	// Repeatable says that running it twice does no harm, so it is run again after a crash.
	Repeatable bool
	// Ordered makes a tool wait for the model's earlier calls, and the later ones for it. Any tool that changes something needs it.
	Ordered bool
	// Streams makes a Queued command's progress visible, as a turn's is, through Call.Progress.
	Streams bool
}

// Always is a Spec.Bare for a command that never needs its slash.
func Always(*Call) bool { return true }

// A Mode says when a command runs.
type Mode int

const (
	// Queued commands are stored and keep their place among the conversation's messages.
	Queued Mode = iota
	// Instant commands run at once, while their channel waits, so they must be quick. Neither they nor their answers are stored.
	Instant
	// Aside commands are like Instant ones, but run beside the channel and may take long. /stop cancels them.
	Aside
	// Interrupting commands stop what the conversation is doing, and are then Queued.
	Interrupting
)

// A Call says who runs an action, and where.
type Call struct {
	User         chat.User
	DeviceID     string       // empty for strangers; for work that Claw started, the device that set it up, if any
	Message      chat.Message // the message being answered
	Conversation string
	Space        string // the workspace and memory in use: the user's, or the group's
	ByModel      bool
	// Progress is Turn.Emit for a command that Streams, and nil otherwise.
	Progress func(chat.Event)
}

// A Parser reads its own command line.
type Parser interface{ Parse(*Words) error }

// A Checker validates arguments, from whichever caller.
type Checker interface{ Check() error }

// A Refiner fits the Spec to its arguments, such as a subcommand that needs more rights.
type Refiner interface{ Refine(*Spec) }

// None is the arguments of an action that takes none.
type None struct{}

// An Action is a Spec with its code.
type Action struct {
	Spec
	args reflect.Type
	run  func(ctx context.Context, call *Call, args any) (any, error)
}

// New declares an action. Its result is one of:
//   - a string, which people and the model get as it is;
//   - a chat.Reply, for a command that needs buttons, Markdown or a hang-up;
//   - a Picture;
//   - anything else: the model gets its JSON, and people its String method if it has one.
func New[Args any](spec Spec, run func(ctx context.Context, call *Call, args Args) (any, error)) *Action {
	return &Action{spec, reflect.TypeFor[Args](), func(ctx context.Context, call *Call, args any) (any, error) {
		return run(ctx, call, *args.(*Args))
	}}
}

// A Picture is a result with images for a model that sees.
type Picture struct {
	Text   string
	Images [][]byte
}

func (p Picture) String() string { return p.Text }

// ForPeople renders a result as text.
func ForPeople(result any) string {
	if s, ok := result.(fmt.Stringer); ok {
		return s.String()
	}
	return ForModel(result)
}

// ForModel renders a result as the model gets it.
func ForModel(result any) string {
	switch r := result.(type) {
	case nil:
		return ""
	case string:
		return r
	case chat.Reply:
		return r.Text
	case Picture:
		return r.Text
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err.Error()
	}
	return strings.TrimSuffix(encoded.String(), "\n")
}
