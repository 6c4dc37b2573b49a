package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"claw/internal/action"
	"claw/internal/feature/approval"
	"claw/internal/text"
)

// maxChange bounds how much of a change to a file a question shows. A command is shown whole, or refused.
const maxChange = 3000

type permissionRequest struct {
	ToolCall struct {
		toolCall
		Locations []struct{ Path string }
		Content   []struct {
			Type, Path, OldText, NewText string
			Content                      struct{ Text string }
		}
	}
	Options []struct{ OptionID, Name, Kind string }
}

func (q asker) permission(r permissionRequest) object {
	cancelled := object{"outcome": object{"outcome": "cancelled"}}
	selected := func(id string) object { return object{"outcome": object{"outcome": "selected", "optionId": id}} }
	refusal := cancelled
	var allowing, labels []string
	for _, option := range r.Options {
		if strings.HasPrefix(option.Kind, "allow_") {
			allowing = append(allowing, option.OptionID)
			labels = append(labels, cmp.Or(option.Name, option.Kind))
		} else if option.Kind == "reject_once" {
			refusal = selected(option.OptionID)
		}
	}
	question := q.driver.Name + " asks for permission: " + r.describe(q.out.openCall(r.ToolCall.ToolCallID))
	if len(allowing) == 0 {
		q.reportRefusal("it offered no way to allow this", question)
		return refusal
	}
	if choice, yes := q.ask(question, labels...); yes {
		return selected(allowing[choice])
	}
	if q.ctx.Err() != nil {
		return cancelled
	}
	return refusal
}

// describe says what a yes would allow. A request may leave out what was announced of its call before.
func (r permissionRequest) describe(announced toolCall) string {
	call := announced.with(r.ToolCall.toolCall)
	title := cmp.Or(call.Title, "a tool call")
	lines := []string{call.kindPrefix() + title}
	shown := map[string]bool{"": true, strings.Trim(title, "`"): true}
	add := func(detail string) {
		if !shown[detail] {
			lines, shown[detail] = append(lines, detail), true
		}
	}
	for _, location := range r.ToolCall.Locations {
		add(location.Path)
	}
	var changes strings.Builder
	for _, content := range r.ToolCall.Content {
		add(content.Path)
		if content.Type == "diff" {
			changes.WriteString(difference(content.OldText, content.NewText))
		} else if content.Content.Text != "" {
			changes.WriteString(content.Content.Text + "\n")
		}
	}
	add(call.RawInput.command)
	add(cmp.Or(excerpt(strings.TrimSpace(changes.String())), call.RawInput.other))
	return strings.Join(lines, "\n")
}

// A toolInput is what a question shows of a tool call's input: its command, or else the start of its JSON.
type toolInput struct{ command, other string }

func (in *toolInput) UnmarshalJSON(raw []byte) error {
	var fields struct{ Command, Args any }
	_ = json.Unmarshal(raw, &fields) // it may be anything
	if command := action.ForModel(fields.Command); command != "" {
		in.command = wholeOrTooLong(strings.TrimSpace(command + "\n" + action.ForModel(fields.Args)))
	} else if !isEmptyJSON(raw) {
		in.other = excerpt(string(raw))
	}
	return nil
}

// wholeOrTooLong bounds what is kept for a question. What it cuts is still too long to be asked, so no part of it is approved unseen.
func wholeOrTooLong(s string) string { return text.Head(s, 2*approval.MaxQuestion) }

func excerpt(change string) string {
	if len(change) <= maxChange {
		return change
	}
	return fmt.Sprintf("%s\n(and %d more bytes, not shown)", text.Head(change, maxChange), len(change)-maxChange)
}

// difference shows the lines from the first that differs to the last.
func difference(before, after string) string {
	removed, added := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	for len(removed) > 0 && len(added) > 0 && removed[0] == added[0] {
		removed, added = removed[1:], added[1:]
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	var shown strings.Builder
	for _, line := range removed {
		shown.WriteString("- " + strings.TrimRight(line, "\r\n") + "\n")
	}
	for _, line := range added {
		shown.WriteString("+ " + strings.TrimRight(line, "\r\n") + "\n")
	}
	return shown.String()
}
