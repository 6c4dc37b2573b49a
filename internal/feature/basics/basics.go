// Package basics holds the commands about the conversation and the gateway itself.
package basics

import (
	"context"
	"fmt"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/agent"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/text"
)

// A Section is a block that a feature adds to /status. It may return "".
type Section func(context.Context, *action.Call) string

// Commands is what the commands work on.
type Commands struct {
	Gateway *gateway.Gateway
	Agent   *agent.Agent
	Version string
	Started time.Time
	// Channels lists the configured channels that should be running now.
	Channels func() []string
	Sections []Section
}

// Actions declares the commands.
func (c *Commands) Actions() []*action.Action {
	session := access.Permission{Name: "agent:session", Rank: chat.Guest}
	return []*action.Action{
		action.New(action.Spec{Name: "help", Help: "List the commands", Bare: action.Always, Mode: action.Instant}, c.help),
		action.New(action.Spec{
			Name: "status", Help: "Show the session, its size and its health", Bare: action.Always, Mode: action.Instant,
			Permission: access.Permission{Name: "system:status", Rank: chat.Guest},
		}, c.status),
		action.New(action.Spec{
			Name: "channels", Help: "List the active channels", Bare: action.Always, Mode: action.Instant,
			Permission: access.Permission{Name: "system:channels", Rank: chat.Guest},
		}, c.channels),
		action.New(action.Spec{
			Name: "stop", Help: "Stop all your running and queued work", Mode: action.Instant, Permission: session,
			Bare: func(call *action.Call) bool { return c.Gateway.Busy(call.User.ID) },
		}, c.stop),
		action.New(action.Spec{
			Name: "clear", Aliases: []string{"reset"}, Help: "Delete this conversation's history",
			Mode: action.Interrupting, Repeatable: true, Permission: session,
		}, c.clear),
		action.New(action.Spec{Name: "cleartool", Help: "Delete this conversation's tool calls and results", Repeatable: true, Permission: session}, c.clearTools),
		action.New(action.Spec{Name: "compact", Help: "Summarise the older part of this conversation now", Repeatable: true, Permission: session}, c.compact),
		action.New(action.Spec{Name: "exit", Aliases: []string{"quit"}, Help: "End this connection", Bare: action.Always, Mode: action.Instant},
			func(context.Context, *action.Call, action.None) (any, error) {
				return chat.Reply{Text: "Goodbye!", Hangup: true}, nil
			}),
	}
}

func (c *Commands) help(_ context.Context, call *action.Call, _ action.None) (any, error) {
	lines := []string{"Claw Commands:"}
	for _, a := range c.Gateway.Actions.Commands(call.User.Rank) {
		lines = append(lines, helpLines(a.Spec)...)
	}
	last := "Anything else goes to the agent."
	if call.User.Rank == chat.Stranger {
		last = "To talk to the agent, ask the owner for a pairing code."
	}
	return strings.Join(append(lines, "", last), "\n"), nil
}

// helpLines is one line, and for a usage with several forms, as in "attach [driver] | detach", one more for each.
func helpLines(spec action.Spec) []string {
	name, help := "/"+spec.Name, spec.Help
	if len(spec.Aliases) > 0 {
		help += " (also /" + strings.Join(spec.Aliases, ", /") + ")"
	}
	if !strings.Contains(spec.Usage, " | ") {
		return []string{"  " + strings.TrimSpace(name+" "+spec.Usage) + " - " + help}
	}
	lines := []string{"  " + name + " - " + help}
	for form := range strings.SplitSeq(spec.Usage, " | ") {
		lines = append(lines, "      "+name+" "+form)
	}
	return lines
}

func (c *Commands) stop(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	return "Stopped all agent tasks for user " + call.User.Name, c.Gateway.StopUser(ctx, call.User.ID)
}

func (c *Commands) clear(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	return "Session cleared.", c.Agent.Clear(ctx, call.Conversation, call.Space)
}

func (c *Commands) clearTools(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	removed, err := c.Agent.ClearTools(ctx, call.Conversation, call.Space)
	return "Deleted " + text.Count(removed, "tool message") + ".", err
}

func (c *Commands) compact(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	done, err := c.Agent.Compact(ctx, call)
	if done.Source == "" {
		return "There is nothing to compact.", err
	}
	return fmt.Sprintf("Compaction completed!\n  Tokens before: %s\n  Tokens after: %s\n  Summary source: %s",
		text.Number(done.Before), text.Number(done.After), done.Source), err
}
