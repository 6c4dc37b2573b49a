package action

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/text"
)

// A Registry holds all actions. It is filled at start-up and only read afterwards.
type Registry struct {
	Policy access.Policy
	// Ask lists the tools that need a yes from Confirm before the model may run them.
	Ask     []string
	Confirm func(ctx context.Context, call *Call, question string) error
	// ForAgent claims "/word" for the agent, where no command has that name.
	ForAgent func(call *Call, word string) bool

	all      []*Action
	commands map[string]*Action
	tools    map[string]*Action
}

// NewRegistry returns a registry that holds only the command "tool".
func NewRegistry(policy access.Policy) *Registry {
	r := &Registry{Policy: policy, commands: map[string]*Action{}, tools: map[string]*Action{}}
	r.Add(r.toolCommand())
	return r
}

// Add registers actions. Commands and tools have names of their own, and a name used twice is a bug.
func (r *Registry) Add(actions ...*Action) {
	enter := func(names map[string]*Action, name string, a *Action) {
		if names[name] != nil {
			panic("action declared twice: " + name)
		}
		names[name] = a
	}
	for _, a := range actions {
		r.all = append(r.all, a)
		if a.Tool != "" {
			enter(r.tools, a.Name, a)
		}
		if a.Help != "" {
			for _, name := range append([]string{a.Name}, a.Aliases...) {
				enter(r.commands, name, a)
			}
		}
	}
}

// Commands lists the commands that a rank may use, by name.
func (r *Registry) Commands(rank chat.Rank) []*Action {
	return r.list(rank, func(a *Action) bool { return a.Help != "" && !a.Hidden })
}

// Tools lists the tools that a rank may use, by name.
func (r *Registry) Tools(rank chat.Rank) []*Action {
	return r.list(rank, func(a *Action) bool { return a.Tool != "" && !a.Dormant })
}

func (r *Registry) list(rank chat.Rank, wanted func(*Action) bool) []*Action {
	list := slices.DeleteFunc(slices.Clone(r.all), func(a *Action) bool { return !wanted(a) || !r.Policy.Allows(rank, a.Permission) })
	slices.SortFunc(list, func(a, b *Action) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Permissions lists the names of all declared permissions.
func (r *Registry) Permissions() []string {
	names := map[string]bool{access.Chat().Name: true}
	for _, a := range r.all {
		for _, p := range append([]access.Permission{a.Permission}, a.Further...) {
			names[p.Name] = true
		}
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}

// An Invocation is an action with its arguments, or with what is wrong with them.
type Invocation struct {
	Spec
	Err      error
	registry *Registry
	action   *Action
	args     any
}

// invoke lets fill set the arguments, then checks them.
func (r *Registry) invoke(a *Action, fill func(args reflect.Value) error) *Invocation {
	args := reflect.New(a.args)
	v := &Invocation{Spec: a.Spec, registry: r, action: a, args: args.Interface()}
	if v.Err = fill(args.Elem()); v.Err == nil {
		v.Err = checkEnums(args.Elem())
	}
	if checker, ok := v.args.(Checker); ok && v.Err == nil {
		v.Err = checker.Check()
	}
	if refiner, ok := v.args.(Refiner); ok && v.Err == nil {
		refiner.Refine(&v.Spec)
	}
	return v
}

func (r *Registry) unknownTool(rank chat.Rank, name string) *Invocation {
	var names []string
	for _, a := range r.Tools(rank) {
		names = append(names, a.Name)
	}
	return &Invocation{registry: r, Err: fmt.Errorf("there is no tool %q; the tools are: %s", text.Line(name, 64), strings.Join(names, ", "))}
}

// Tool prepares a tool's run from its arguments in JSON.
func (r *Registry) Tool(call *Call, name, arguments string) *Invocation {
	a := r.tools[name]
	if a == nil {
		return r.unknownTool(call.User.Rank, name)
	}
	return r.invoke(a, func(args reflect.Value) error { return fromJSON(args, arguments) })
}

// Check reports why the caller may not or cannot run this.
func (v *Invocation) Check(call *Call) error {
	if err := v.registry.Policy.Check(call.User, v.Permission); err != nil {
		return err
	}
	if v.Private && call.Message.Group != "" {
		return chat.Denied.Because(v.Name + " works in private chats only.")
	}
	return v.Err
}

// Run checks and runs the action. A panic in it becomes an error.
func (v *Invocation) Run(ctx context.Context, call *Call) (result any, err error) {
	if err := v.Check(call); err != nil {
		return nil, err
	}
	if call.ByModel && slices.Contains(v.registry.Ask, v.Name) {
		if err := v.registry.Confirm(ctx, call, fmt.Sprintf("Run %s %s?", v.Name, ForModel(v.args))); err != nil {
			return nil, err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	defer Recover(&err)
	return v.action.run(ctx, call, v.args)
}

// Recover, when deferred, logs a panic and turns it into an error, so that a bug costs one answer and not the gateway.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		slog.Error("panic", "cause", cause, "stack", string(debug.Stack()))
		*err = errors.New("an internal error stopped this; the gateway's log has the details")
	}
}
