package acp

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"claw/internal/text"
)

// maxSteps bounds a plan.
const maxSteps = 100

// A step is one entry of the agent's plan.
type step struct{ ID, Content, Status string }

func (s step) String() string {
	mark := "☐"
	switch s.Status {
	case "completed":
		mark = "☑"
	case "in_progress":
		mark = "▶"
	case "cancelled":
		mark = "☒"
	}
	return mark + " " + text.Line(s.Content, 200)
}

// A toolCall is a call as it is first announced, or those of its fields that have changed.
type toolCall struct {
	ToolCallID, Title, Kind, Status string
	RawInput                        json.RawMessage
}

// onNotice takes in what the agent reports. Kinds that it does not know are dropped, as is
// all text outside a prompt, such as the history that loading a session replays.
func (a *agent) onNotice(method string, params json.RawMessage) {
	var notice struct {
		SessionID string
		Update    struct {
			SessionUpdate, CurrentModeID, MessageID string
			Content                                 struct{ Type, Text, URI string }
			Entries                                 []step
			toolCall
			offer
		}
		Todos []step
		Merge bool
	}
	_ = json.Unmarshal(params, &notice) // a field of another shape, such as a tool call's content, is only skipped
	update := notice.Update

	a.mu.Lock()
	defer a.mu.Unlock()
	a.heardAt = time.Now()
	switch {
	case strings.TrimPrefix(method, "_") == "cursor/update_todos":
		a.replan(notice.Todos, notice.Merge)
	case method != "session/update" || a.prompt != nil && notice.SessionID != a.id:
	case update.SessionUpdate == "plan":
		a.replan(update.Entries, false)
	case update.SessionUpdate == "current_mode_update":
		a.settings.mode.current = update.CurrentModeID
	case update.SessionUpdate == "config_option_update":
		a.settings.take(update.offer)
	case a.prompt == nil:
	case update.SessionUpdate == "agent_message_chunk" && update.Content.Type == "text":
		a.prompt.out.say(update.MessageID, update.Content.Text)
	case update.SessionUpdate == "agent_message_chunk":
		a.prompt.out.remark("(" + text.Line(update.Content.Type+": "+cmp.Or(update.Content.URI, "not shown here"), 300) + ")")
	case update.SessionUpdate == "tool_call" || update.SessionUpdate == "tool_call_update":
		a.prompt.out.track(update.toolCall)
	}
}

// replan shows a plan once, and after that only the steps that are new. It is called with a.mu held.
func (a *agent) replan(steps []step, merge bool) {
	steps = steps[:min(len(steps), maxSteps)]
	if merge {
		merged := slices.Clone(a.plan)
		for _, s := range steps {
			if i := slices.IndexFunc(merged, func(old step) bool { return old.ID == s.ID }); i >= 0 {
				merged[i] = step{s.ID, cmp.Or(s.Content, merged[i].Content), s.Status}
			} else if len(merged) < maxSteps {
				merged = append(merged, s)
			}
		}
		steps = merged
	}
	var news []string
	for _, s := range steps {
		if !slices.ContainsFunc(a.plan, func(old step) bool { return old.Content == s.Content }) {
			news = append(news, s.String())
		}
	}
	if a.plan = steps; a.prompt != nil && len(news) > 0 {
		heading := "Plan:\n"
		if len(news) < len(steps) {
			heading = "Added to the plan:\n"
		}
		a.prompt.out.remark(heading + strings.Join(news, "\n"))
	}
}
