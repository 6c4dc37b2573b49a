// Package task lets the agent hand work to a sub-agent, and shows the record of all background runs.
package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/job"
	"claw/internal/store"
)

const (
	label = "agent_task"
	// maxUnfinished bounds one user's sub-agents at a time.
	maxUnfinished = 20
	// maxSubtasks bounds those that one background run starts. They can start none.
	maxSubtasks = 5
)

func permission() access.Permission { return access.Permission{Name: "tools:task", Rank: chat.Member} }

// Tasks is the feature.
type Tasks struct{ jobs *job.Runner }

// New returns the feature, having declared its kind of work.
func New(jobs *job.Runner) Tasks {
	jobs.Declare(job.Kind{
		Action: label, Permission: permission(),
		Instructions: "You are a sub-agent, working in the background. Nobody can answer questions. Do the task in the message yourself; your answer goes to the user as its result.",
		Name:         func(t job.Task) string { return fmt.Sprint("Task ", t.ID) },
	})
	return Tasks{jobs}
}

type arguments struct {
	Action string `json:"action" enum:"start,list,get,stop"`
	Prompt string `json:"prompt,omitempty" help:"self-contained"`
	ID     string `json:"id,omitempty"`
}

// Action declares the tool.
func (t Tasks) Action() *action.Action {
	return action.New(action.Spec{
		Name: "task", Permission: permission(),
		Tool: "Give long work to a sub-agent, which reports here later; do not wait.",
	}, t.run)
}

func (t Tasks) run(ctx context.Context, call *action.Call, args arguments) (any, error) {
	switch args.Action {
	case "start":
		return t.start(ctx, call, args.Prompt)
	case "list":
		return t.list(ctx, call)
	}
	task, err := job.Get(t.jobs.DB.Read(ctx), call.User.ID, job.ParseID(args.ID))
	if err == nil && !task.Delivery.ShownIn(call) {
		err = store.ErrNotFound
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, fmt.Errorf("there is no task %.20q", args.ID)
	case err != nil:
		return nil, err
	case args.Action == "get" || !task.Ended.IsZero():
		return strings.TrimSpace(line(task) + "\n" + task.Result + task.Error), nil
	}
	return fmt.Sprintf("Stopped task %d.", task.ID), t.jobs.Halt(ctx, call.User.ID, task.ID)
}

func (t Tasks) start(ctx context.Context, call *action.Call, prompt string) (any, error) {
	if strings.TrimSpace(prompt) == "" {
		return nil, errors.New("prompt is required")
	} else if len(prompt) > chat.MaxText {
		return nil, fmt.Errorf("the prompt is larger than %d KiB", chat.MaxText>>10)
	}
	var id int64
	err := t.jobs.DB.Write(ctx, func(tx *store.Tx) error {
		order := job.Order{UserID: call.User.ID, Action: label, Title: prompt, Prompt: prompt, Delivery: job.Delivery{Origin: job.OriginOf(call)}}
		if err := tx.Lock("tasks " + call.User.ID); err != nil {
			return err
		}
		if call.Message.Background {
			parent, err := t.parent(tx, call)
			if err != nil {
				return err
			}
			order.ParentID, order.Origin = parent.ID, parent.Delivery.Origin
		}
		unfinished, err := job.Unfinished(tx, call.User.ID, label, 0)
		if err != nil {
			return err
		} else if unfinished >= maxUnfinished {
			return fmt.Errorf("%d tasks are running already, which is the limit", maxUnfinished)
		}
		id, err = t.jobs.Start(tx, order)
		return err
	})
	return fmt.Sprintf("Started task %d. Its result will come to the chat.", id), err
}

// parent returns the task that makes a call, if that may start another.
func (t Tasks) parent(tx *store.Tx, call *action.Call) (job.Task, error) {
	parent, err := t.jobs.Of(tx, call)
	if errors.Is(err, store.ErrNotFound) || parent.ParentID != 0 {
		return parent, errors.New("tasks nest no deeper than this; do the work yourself")
	} else if err != nil {
		return parent, err
	}
	siblings, err := job.Subtasks(tx, call.User.ID, parent.ID)
	if len(siblings) >= maxSubtasks {
		err = fmt.Errorf("one run may start %d tasks; do the rest yourself", maxSubtasks)
	}
	return parent, err
}

func (t Tasks) list(ctx context.Context, call *action.Call) (any, error) {
	tasks, err := t.jobs.List(t.jobs.DB.Read(ctx), job.Filter{UserID: call.User.ID, Actions: []string{label}, Top: true, Nested: true, Limit: 30})
	var lines []string
	for _, task := range slices.DeleteFunc(tasks, func(task job.Task) bool { return !task.Delivery.ShownIn(call) }) {
		lines = append(lines, line(task))
	}
	if len(lines) == 0 {
		return "No tasks.", err
	}
	return strings.Join(lines, "\n"), err
}

func line(t job.Task) string {
	return fmt.Sprintf("%d: %s, %s: %s", t.ID, t.Status, chat.USD(t.Cost), t.Title)
}
