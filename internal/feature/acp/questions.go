package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/feature/approval"
	"claw/internal/text"
)

// maxChange bounds how much of a change to a file a question shows. A command is shown whole, or refused.
const maxChange = 3000

// An inquiry is a request of the agent's that waits for the owner.
type inquiry struct {
	*agent
	ctx  context.Context
	call *action.Call
	out  *transcript
}

func (a *agent) onRequest(method string, params json.RawMessage) (any, *rpcError) {
	a.mu.Lock()
	q := inquiry{a, a.life, a.call, newTranscript(nil)}
	if a.prompt != nil {
		q.ctx, q.out = a.prompt.open, a.prompt.out
	}
	a.asking++
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.asking, a.heardAt = a.asking-1, time.Now()
	}()

	switch strings.TrimPrefix(method, "_") {
	case "session/request_permission":
		return with(params, q.permission)
	case "cursor/ask_question":
		return with(params, q.cursorQuestions)
	case "cursor/create_plan":
		return with(params, q.cursorPlan)
	case "x.ai/ask_user_question":
		return with(params, q.grokQuestions)
	case "x.ai/exit_plan_mode":
		return with(params, q.grokPlan)
	case "cursor/update_todos", "cursor/task", "cursor/generate_image": // notices that want an answer
		a.onNotice(method, params)
		return object{}, nil
	}
	return nil, &rpcError{Code: codeNoSuchMethod, Message: "Method not found"}
}

func with[Params any](encoded json.RawMessage, answer func(Params) object) (any, *rpcError) {
	var params Params
	if err := json.Unmarshal(encoded, &params); err != nil {
		return nil, &rpcError{Code: codeInvalidParams, Message: err.Error()}
	}
	return answer(params), nil
}

// ask returns the owner's choice, or false for a no. A no that the owner did not give is shown to them.
func (q inquiry) ask(question string, options ...string) (choice int, yes bool) {
	choice, err := q.f.desk.Ask(q.ctx, q.call, approval.Question{Text: question, Options: options})
	if err != nil && !errors.Is(err, approval.ErrDenied) && q.ctx.Err() == nil {
		q.tell(q.ctx, q.call, chat.Reply{Text: fmt.Sprintf("Refused: %s.\n%s", err, text.Line(question, 200))})
	}
	return choice, err == nil
}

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

func (q inquiry) permission(r permissionRequest) object {
	var allowing, labels []string
	outcome := object{"outcome": "cancelled"}
	for _, option := range r.Options {
		if strings.HasPrefix(option.Kind, "allow_") {
			allowing, labels = append(allowing, option.OptionID), append(labels, cmp.Or(option.Name, option.Kind))
		} else if option.Kind == "reject_once" {
			outcome = object{"outcome": "selected", "optionId": option.OptionID}
		}
	}
	question := q.driver.Name + " asks for permission: " + r.describe(q.out.latest(r.ToolCall.ToolCallID))
	if len(allowing) == 0 {
		q.tell(q.ctx, q.call, chat.Reply{Text: "Refused, as it offered no way to allow this.\n" + text.Line(question, 200)})
	} else if choice, yes := q.ask(question, labels...); yes {
		outcome = object{"outcome": "selected", "optionId": allowing[choice]}
	} else if q.ctx.Err() != nil {
		outcome = object{"outcome": "cancelled"}
	}
	return object{"outcome": outcome}
}

// describe says what a yes would allow. A request may leave out what was announced of its call before.
func (r permissionRequest) describe(announced toolCall) string {
	call := r.ToolCall
	lines := []string{cmp.Or(call.Title, announced.Title, "a tool call")}
	if kind := cmp.Or(call.Kind, announced.Kind, "other"); kind != "other" && !strings.HasPrefix(strings.ToLower(lines[0]), kind) {
		lines[0] = kind + " " + lines[0]
	}
	add := func(detail string) {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, detail) }) {
			lines = append(lines, detail)
		}
	}
	for _, location := range call.Locations {
		add(location.Path)
	}
	var changes string
	for _, content := range call.Content {
		if add(content.Path); content.Type == "diff" {
			changes += difference(content.OldText, content.NewText)
		} else if content.Content.Text != "" {
			changes += content.Content.Text + "\n"
		}
	}
	if len(call.RawInput) <= len("null") {
		call.RawInput = announced.RawInput
	}
	var input struct{ Command, Args any }
	_ = json.Unmarshal(call.RawInput, &input) // it may be anything
	if input.Command != nil {
		add(action.ForModel(input.Command))
		add(action.ForModel(input.Args))
	} else if changes == "" && len(call.RawInput) > len("null") {
		changes = string(call.RawInput)
	}
	if len(changes) > maxChange {
		changes = fmt.Sprintf("%s\n(and %d more bytes, not shown)", text.Head(changes, maxChange), len(changes)-maxChange)
	}
	add(strings.TrimSpace(changes))
	return strings.Join(lines, "\n")
}

// difference shows the lines from the first that differs to the last.
func difference(before, after string) string {
	old, fresh := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	for len(old) > 0 && len(fresh) > 0 && old[0] == fresh[0] {
		old, fresh = old[1:], fresh[1:]
	}
	for len(old) > 0 && len(fresh) > 0 && old[len(old)-1] == fresh[len(fresh)-1] {
		old, fresh = old[:len(old)-1], fresh[:len(fresh)-1]
	}
	var shown strings.Builder
	for i, line := range slices.Concat(old, fresh) {
		sign := "+ "
		if i < len(old) {
			sign = "- "
		}
		shown.WriteString(sign + strings.TrimRight(line, "\r\n") + "\n")
	}
	return shown.String()
}

// A survey is Cursor's or Grok's list of questions with choices.
type survey struct {
	Questions []struct {
		ID, Prompt, Question string
		Options              []struct{ ID, Label string }
	}
}

// fill returns the index of the owner's choice for each question, or false if they declined one.
func (q inquiry) fill(s survey) (choices []int, complete bool) {
	for _, question := range s.Questions {
		var labels []string
		for _, option := range question.Options {
			labels = append(labels, option.Label)
		}
		words := q.driver.Name + " asks: " + cmp.Or(question.Prompt, question.Question)
		if len(labels) == 0 {
			q.out.remark(words)
			return nil, false
		}
		choice, yes := q.ask(words, labels...)
		if !yes {
			return nil, false
		}
		choices = append(choices, choice)
	}
	return choices, true
}

func (q inquiry) cursorQuestions(s survey) object {
	choices, complete := q.fill(s)
	if !complete {
		return object{"outcome": object{"outcome": "cancelled"}}
	}
	answers := []object{}
	for i, question := range s.Questions {
		answers = append(answers, object{"questionId": question.ID, "selectedOptionIds": []string{question.Options[choices[i]].ID}})
	}
	return object{"outcome": object{"outcome": "answered", "answers": answers}}
}

func (q inquiry) grokQuestions(s survey) object {
	choices, complete := q.fill(s)
	if !complete {
		return object{"outcome": "cancelled"}
	}
	answers := object{}
	for i, question := range s.Questions {
		answers[question.Question] = []string{question.Options[choices[i]].Label}
	}
	return object{"outcome": "accepted", "answers": answers}
}

type proposal struct{ Overview, Plan, PlanContent string }

// accepts shows a plan, which is too long for a question, and asks whether to carry it out.
func (q inquiry) accepts(p proposal) bool {
	plan := text.Head(strings.TrimSpace(p.Overview+"\n\n"+p.Plan+p.PlanContent), maxStreamed)
	if q.f.gateway.Send(q.ctx, chat.Reply{To: q.call.Message.From, Text: text.Clean(plan), Markdown: true}) != nil {
		return false
	}
	_, yes := q.ask(q.driver.Name + " asks: go ahead with this plan?")
	return yes
}

func (q inquiry) cursorPlan(p proposal) object {
	if q.accepts(p) {
		return object{"outcome": object{"outcome": "accepted"}}
	}
	return object{"outcome": object{"outcome": "rejected", "reason": "The user did not accept the plan."}}
}

func (q inquiry) grokPlan(p proposal) object {
	if q.accepts(p) {
		return object{"outcome": "approved"}
	}
	return object{"outcome": "cancelled"}
}
