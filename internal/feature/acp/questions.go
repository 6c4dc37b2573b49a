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

// An asker puts one of the agent's requests to the owner.
type asker struct {
	*agent
	ctx  context.Context
	call *action.Call
	out  *transcript
}

func (a *agent) onRequest(method string, params json.RawMessage) (any, *rpcError) {
	a.mu.Lock()
	q := asker{a, a.life, a.call, newTranscript(nil)}
	if a.prompt != nil {
		q.ctx, q.out = a.prompt.open, a.prompt.out
	}
	a.openQuestions++
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.openQuestions--
		a.heardAt = time.Now()
	}()

	switch strings.TrimPrefix(method, "_") {
	case "session/request_permission":
		return answerWith(params, q.permission)
	case "cursor/ask_question":
		return answerWith(params, q.cursorQuestions)
	case "cursor/create_plan":
		return answerWith(params, q.cursorPlan)
	case "x.ai/ask_user_question":
		return answerWith(params, q.grokQuestions)
	case "x.ai/exit_plan_mode":
		return answerWith(params, q.grokPlan)
	case "cursor/update_todos", "cursor/task", "cursor/generate_image": // notices that want an answer
		a.onNotice(method, params)
		return object{}, nil
	}
	return nil, &rpcError{Code: codeNoSuchMethod, Message: "Method not found"}
}

// answerWith decodes a request's params for the function that answers it.
func answerWith[Params any](encoded json.RawMessage, answer func(Params) object) (any, *rpcError) {
	var params Params
	if err := json.Unmarshal(encoded, &params); err != nil {
		return nil, &rpcError{Code: codeInvalidParams, Message: err.Error()}
	}
	return answer(params), nil
}

// ask returns the owner's choice, or false for a no. A no that the owner did not give is shown to them.
func (q asker) ask(question string, options ...string) (choice int, yes bool) {
	choice, err := q.f.desk.Ask(q.ctx, q.call, approval.Question{Text: question, Options: options})
	if err != nil && !errors.Is(err, approval.ErrDenied) && q.ctx.Err() == nil {
		q.reportRefusal(err.Error(), question)
	}
	return choice, err == nil
}

func (q asker) reportRefusal(reason, question string) {
	q.tell(q.ctx, q.call, fmt.Sprintf("Refused: %s.\n%s", reason, text.Line(question, 200)))
}

// A questionnaire is Cursor's or Grok's list of questions.
type questionnaire struct{ Questions []choiceQuestion }

// A choiceQuestion has the fields of both.
type choiceQuestion struct {
	ID, Prompt, Question       string
	Options                    []option
	AllowMultiple, MultiSelect bool
	MultiSelectInSnakeCase     bool `json:"multi_select"`
}

type option struct{ ID, Label string }

// choose returns the options that the owner picks, or none if they decline. Where several are allowed, it asks
// again after each, which works with any channel's buttons.
func (q asker) choose(c choiceQuestion) (picked []option) {
	question := q.driver.Name + " asks: " + cmp.Or(c.Prompt, c.Question)
	if len(c.Options) == 0 {
		q.out.remark(question)
		return nil
	}
	several := c.AllowMultiple || c.MultiSelect || c.MultiSelectInSnakeCase
	left := slices.Clone(c.Options)
	for len(left) > 0 {
		words, labels := question, labelsOf(left)
		if len(picked) > 0 {
			words += "\nChosen so far: " + strings.Join(labelsOf(picked), ", ") + ". Any more?"
			labels = append(labels, "No more")
		} else if several {
			words += "\nYou can choose several, one after another."
		}
		choice, yes := q.ask(words, labels...)
		if !yes {
			return nil
		}
		if choice == len(left) {
			break
		}
		picked = append(picked, left[choice])
		left = slices.Delete(left, choice, choice+1)
		if !several {
			break
		}
	}
	return picked
}

func labelsOf(options []option) (labels []string) {
	for _, o := range options {
		labels = append(labels, o.Label)
	}
	return labels
}

func (q asker) cursorQuestions(asked questionnaire) object {
	answers := []object{}
	for _, question := range asked.Questions {
		var ids []string
		for _, picked := range q.choose(question) {
			ids = append(ids, picked.ID)
		}
		if len(ids) == 0 {
			return object{"outcome": object{"outcome": "cancelled"}}
		}
		answers = append(answers, object{"questionId": question.ID, "selectedOptionIds": ids})
	}
	return object{"outcome": object{"outcome": "answered", "answers": answers}}
}

func (q asker) grokQuestions(asked questionnaire) object {
	answers := object{}
	for _, question := range asked.Questions {
		picked := q.choose(question)
		if len(picked) == 0 {
			return object{"outcome": "cancelled"}
		}
		answers[question.Question] = labelsOf(picked)
	}
	return object{"outcome": "accepted", "answers": answers}
}

type proposal struct{ Overview, Plan, PlanContent string }

// accepts shows a plan, which is too long for a question, and asks whether to carry it out.
func (q asker) accepts(p proposal) bool {
	plan := text.Head(strings.TrimSpace(p.Overview+"\n\n"+p.Plan+p.PlanContent), maxStreamed)
	if q.f.gateway.Send(q.ctx, chat.Reply{To: q.call.Message.From, Text: text.Clean(plan), Markdown: true}) != nil {
		return false
	}
	_, yes := q.ask(q.driver.Name + " asks: go ahead with this plan?")
	return yes
}

func (q asker) cursorPlan(p proposal) object {
	if q.accepts(p) {
		return object{"outcome": object{"outcome": "accepted"}}
	}
	return object{"outcome": object{"outcome": "rejected", "reason": "The user did not accept the plan."}}
}

func (q asker) grokPlan(p proposal) object {
	if q.accepts(p) {
		return object{"outcome": "approved"}
	}
	return object{"outcome": "cancelled"}
}
