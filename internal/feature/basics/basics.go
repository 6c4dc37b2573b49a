// Package basics holds the commands about the conversation and the gateway itself.
package basics

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/agent"
	"claw/internal/chat"
	"claw/internal/gateway"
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
		line := "  " + strings.TrimSpace("/"+a.Name+" "+a.Usage) + " - " + a.Help
		if len(a.Aliases) > 0 {
			line += " (also /" + strings.Join(a.Aliases, ", /") + ")"
		}
		lines = append(lines, line)
	}
	if call.User.Rank == chat.Stranger {
		return strings.Join(lines, "\n") + "\n\nTo talk to the agent, ask the owner for a pairing code.", nil
	}
	return strings.Join(lines, "\n") + "\n\nAnything else goes to the agent.", nil
}

func (c *Commands) status(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	s, err := c.Agent.Status(ctx, call)
	if err != nil {
		return nil, err
	}
	health := "Compaction Health\n  LLM: available"
	if !s.CanSummarise {
		health = "Compaction Health\n  LLM: unavailable"
	}
	if s.PendingRetries > 0 {
		health += fmt.Sprintf("\n  Pending retries: %d", s.PendingRetries)
	}
	permille := (1000*s.Tokens + s.Window/2) / max(s.Window, 1)
	if s.Window == 0 {
		permille = 0
	}
	blocks := []string{
		"Claw Agent v" + c.Version + "\nUptime: " + uptime(time.Since(c.Started)),
		fmt.Sprintf("Session Status\n  Messages: %d\n  Tokens: %s / %s (%d.%d%%)\n  Compactions: %d",
			s.Messages, number(s.Tokens), number(s.Window), permille/10, permille%10, s.Compactions),
		health,
	}
	for _, section := range append(slices.Clip(c.Sections), c.channelTrouble) {
		if block := section(ctx, call); block != "" {
			blocks = append(blocks, block)
		}
	}
	return strings.Join(blocks, "\n\n"), nil
}

func number(n int) string { return humanize.Comma(int64(n)) }

func uptime(d time.Duration) string {
	switch minutes := int(d.Minutes()); {
	case minutes >= 24*60:
		return fmt.Sprintf("%dd %dh %dm", minutes/(24*60), minutes/60%24, minutes%60)
	case minutes >= 60:
		return fmt.Sprintf("%dh %dm", minutes/60, minutes%60)
	case minutes >= 1:
		return fmt.Sprintf("%dm %ds", minutes, int(d.Seconds())%60)
	}
	return fmt.Sprintf("%ds", int(d.Seconds()))
}

// channelTrouble lists the channels that are not up. Only the owner learns why.
func (c *Commands) channelTrouble(_ context.Context, call *action.Call) string {
	lines := []string{"Channels"}
	for _, name := range c.Channels() {
		if health, ok := c.Gateway.Health(name); ok && !health.Up {
			if call.User.Rank < chat.Owner {
				health.State, _, _ = strings.Cut(health.State, ":")
			}
			lines = append(lines, name+": "+health.State)
		}
	}
	if len(lines) == 1 {
		return ""
	}
	return strings.Join(lines, "\n  ")
}

func (c *Commands) channels(context.Context, *action.Call, action.None) (any, error) {
	running := slices.DeleteFunc(c.Channels(), func(name string) bool {
		health, _ := c.Gateway.Health(name)
		return !health.Up
	})
	if len(running) == 0 {
		return "Active channels: (none)", nil
	}
	return fmt.Sprintf("Active channels (%d): %s", len(running), strings.Join(running, ", ")), nil
}

func (c *Commands) stop(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	return "Stopped all agent tasks for user " + call.User.Name, c.Gateway.StopUser(ctx, call.User.ID)
}

func (c *Commands) clear(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	return "Session cleared.", c.Agent.Clear(ctx, call.Conversation, call.Space)
}

func (c *Commands) clearTools(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	removed, err := c.Agent.ClearTools(ctx, call.Conversation, call.Space)
	return fmt.Sprintf("Deleted %d tool messages.", removed), err
}

func (c *Commands) compact(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	done, err := c.Agent.Compact(ctx, call)
	if done.Source == "" {
		return "There is nothing to compact.", err
	}
	return fmt.Sprintf("Compaction completed!\n  Tokens before: %s\n  Tokens after: %s\n  Summary source: %s",
		number(done.Before), number(done.After), done.Source), err
}
