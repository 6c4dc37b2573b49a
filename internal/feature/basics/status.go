package basics

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"claw/internal/action"
	"claw/internal/agent"
	"claw/internal/chat"
	"claw/internal/text"
)

func (c *Commands) status(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	s, err := c.Agent.Status(ctx, call)
	if err != nil {
		return nil, err
	}
	blocks := []string{"Claw Agent v" + c.Version + "\nUptime: " + uptime(time.Since(c.Started)), sessionStatus(s), compactionHealth(s)}
	for _, section := range c.Sections {
		blocks = append(blocks, section(ctx, call))
	}
	blocks = append(blocks, c.channelTrouble(call.User.Rank))
	return strings.Join(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }), "\n\n"), nil
}

func sessionStatus(s agent.Status) string {
	permille := 0
	if s.Window > 0 {
		permille = (1000*s.Tokens + s.Window/2) / s.Window // %.1f would round 6.25 down
	}
	return fmt.Sprintf("Session Status\n  Messages: %d\n  Tokens: %s / %s (%d.%d%%)\n  Compactions: %d",
		s.Messages, text.Number(s.Tokens), text.Number(s.Window), permille/10, permille%10, s.Compactions)
}

func compactionHealth(s agent.Status) string {
	state := "available"
	if !s.CanSummarise {
		state = "unavailable"
	}
	if s.PendingRetries > 0 {
		state += fmt.Sprintf("\n  Pending retries: %d", s.PendingRetries)
	}
	return "Compaction Health\n  LLM: " + state
}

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
func (c *Commands) channelTrouble(rank chat.Rank) string {
	lines := []string{"Channels"}
	for _, name := range c.Channels() {
		if health, ok := c.Gateway.Health(name); ok && !health.Up {
			if rank < chat.Owner {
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
