package acp

import (
	"cmp"
	"context"
	"fmt"

	"claw/internal/action"
	"claw/internal/text"
)

// Attached names the driver that a conversation's messages go to, or is "".
func (f *Feature) Attached(ctx context.Context, conversation string) string {
	if s, err := f.session(ctx, conversation); err == nil && s.attached {
		return s.driver
	}
	return ""
}

// Status is the block of /status that says where the chat's messages go.
func (f *Feature) Status(ctx context.Context, call *action.Call) string {
	if driver := f.Attached(ctx, call.Conversation); driver != "" {
		return "Coding Agent\n  Attached: " + driver + " (see /acp status)"
	}
	return ""
}

// describe is the body of /acp status. The agent is nil where no process runs.
func describe(s session, a *agent) string {
	state, activity := a.state(), ""
	if state == idle || state == running {
		now := a.currentSettings()
		s.mode, s.model, activity = now.mode.current, now.model.current, a.activity()
	}
	if !s.attached && state != running {
		state = "detached"
	} else if state == stopped {
		state += " (your next message starts it again)"
	}
	return fmt.Sprintf("  Session: %s\n  Driver: %s\n  Folder: %s\n  Mode: %s\n  Model: %s\n  State: %s%s",
		s.id, s.driver, s.folder, cmp.Or(s.mode, "default"), cmp.Or(alias(s.model), "default"), state, activity)
}

func (a *agent) activity() (lines string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.prompt != nil {
		if call := a.prompt.out.newestCall(); call.Title != "" {
			lines += "\n  Doing: " + text.Line(call.Title, maxTitle)
		}
	}
	if a.openQuestions > 0 {
		lines += fmt.Sprintf("\n  Pending questions: %d (/approve or /deny)", a.openQuestions)
	}
	if len(a.plan) > 0 {
		lines += "\n  Plan:"
	}
	for _, s := range a.plan {
		lines += "\n    " + s.String()
	}
	return lines
}
