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
	RawInput                        toolInput
}

// with is the call after a change.
func (c toolCall) with(change toolCall) toolCall {
	return toolCall{
		ToolCallID: change.ToolCallID, Status: change.Status, RawInput: cmp.Or(change.RawInput, c.RawInput),
		Title: cmp.Or(wholeOrTooLong(change.Title), c.Title), Kind: cmp.Or(text.Line(change.Kind, 20), c.Kind),
	}
}

// kindPrefix goes before the title, if it adds something.
func (c toolCall) kindPrefix() string {
	if c.Kind == "" || c.Kind == "other" || strings.HasPrefix(strings.ToLower(c.Title), c.Kind) {
		return ""
	}
	return c.Kind + " "
}

// label is a call's kind and title. The title is code, so that nothing in it is read as Markdown.
func (c toolCall) label() string {
	title := text.Line(strings.ReplaceAll(c.Title, "`", ""), maxTitle)
	return c.kindPrefix() + "`" + cmp.Or(title, "tool") + "`"
}

// An update is any kind of session/update.
type update struct {
	SessionUpdate, CurrentModeID, MessageID string
	Content                                 struct{ Type, Text, URI string }
	Entries                                 []step
	toolCall
	offer
}

// onNotice takes in what the agent reports.
func (a *agent) onNotice(method string, params json.RawMessage) {
	var notice struct {
		SessionID string
		Update    update
		Todos     []step
		Merge     bool
	}
	_ = json.Unmarshal(params, &notice) // a field of another shape, such as a tool call's content, is only skipped

	a.mu.Lock()
	defer a.mu.Unlock()
	a.heardAt = time.Now()
	switch strings.TrimPrefix(method, "_") {
	case "cursor/update_todos":
		a.replan(notice.Todos, notice.Merge)
	case "session/update":
		if a.prompt == nil || notice.SessionID == a.id { // before the first prompt, the id may not be known yet
			a.apply(notice.Update)
		}
	}
}

// apply is called with a.mu held. Kinds of update that it does not know are dropped, as is
// all text outside a prompt, such as the history that loading a session replays.
func (a *agent) apply(u update) {
	switch u.SessionUpdate {
	case "plan":
		a.replan(u.Entries, false)
	case "current_mode_update":
		a.settings.mode.current = u.CurrentModeID
	case "config_option_update":
		a.settings.take(u.offer)
	}
	if a.prompt == nil {
		return
	}
	switch out := a.prompt.out; u.SessionUpdate {
	case "tool_call", "tool_call_update":
		out.track(u.toolCall)
	case "agent_message_chunk":
		if u.Content.Type == "text" {
			out.say(u.MessageID, u.Content.Text)
		} else {
			out.remark("(" + text.Line(u.Content.Type+": "+cmp.Or(u.Content.URI, "not shown here"), 300) + ")")
		}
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
	a.plan = steps
	if a.prompt != nil && len(news) > 0 {
		heading := "Plan:\n"
		if len(news) < len(steps) {
			heading = "Added to the plan:\n"
		}
		a.prompt.out.remark(heading + strings.Join(news, "\n"))
	}
}
