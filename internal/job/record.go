package job

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

// The statuses of a task. One that was stopped has failed.
const (
	Pending   = "pending"
	Running   = "running"
	Completed = "completed"
	Failed    = "failed"
)

// Statuses lists them all.
func Statuses() []string { return []string{Pending, Running, Completed, Failed} }

// A Task is the record of one run. Its JSON is what the API shows.
type Task struct {
	ID       int64     `json:"id,string"`
	ParentID int64     `json:"parent_id,string,omitzero"`
	Action   string    `json:"action"`
	SourceID int64     `json:"source_id,string,omitzero"`
	Title    string    `json:"title"`
	Status   string    `json:"status"`
	Result   string    `json:"result,omitempty"`
	Error    string    `json:"error,omitempty"`
	Cost     float64   `json:"cost_usd"`
	Tokens   int       `json:"tokens"`
	Created  time.Time `json:"created_at"`
	Started  time.Time `json:"started_at,omitzero"`
	Ended    time.Time `json:"ended_at,omitzero"`
	Children []Task    `json:"children,omitzero"`

	UserID   string       `json:"-"`
	Failure  chat.Failure `json:"-"`
	Delivery Delivery     `json:"-"`
}

// Broke reports whether the task failed for a reason that may last: it was not stopped, and did not meet a cap.
func (t Task) Broke() bool {
	return t.Status == Failed && t.Failure != chat.Stopped && t.Failure != chat.OverSpent
}

const selectTasks = `SELECT id, parent_id, action, source_id, title, status, result, error, CAST(cost AS DOUBLE PRECISION) / 1e9, tokens,
	created_at, started_at, ended_at, user_id, failure, delivery FROM tasks `

func taskFields(t *Task) []any {
	return []any{
		&t.ID, &t.ParentID, &t.Action, &t.SourceID, &t.Title, &t.Status, &t.Result, &t.Error, &t.Cost, &t.Tokens,
		store.Time(&t.Created), store.Time(&t.Started), store.Time(&t.Ended), &t.UserID, &t.Failure, store.JSON(&t.Delivery),
	}
}

// Get returns a user's task, or store.ErrNotFound.
func Get(r store.Reader, userID string, id int64) (Task, error) {
	return store.One(r, taskFields, selectTasks+`WHERE id = $1 AND user_id = $2`, id, userID)
}

// Subtasks returns the tasks that a user's task has started, oldest first.
func Subtasks(r store.Reader, userID string, id int64) ([]Task, error) {
	// The user is left out of the query, where it would tempt the planner to the wrong index.
	all, err := store.All(r, taskFields, selectTasks+`WHERE parent_id = $1 AND parent_id <> 0 ORDER BY id`, id)
	return slices.DeleteFunc(all, func(t Task) bool { return t.UserID != userID }), err
}

// unfinished names both values of nested, which lets it use the index.
const unfinished = `FROM tasks WHERE user_id = $1 AND nested IN (FALSE, TRUE) AND status IN ('pending', 'running') AND action = $2 AND source_id = $3`

// Unfinished counts a user's pending and running tasks of one action and source.
func Unfinished(r store.Reader, userID, action string, sourceID int64) (int, error) {
	return store.One(r, store.Column[int], `SELECT COUNT(*) `+unfinished, userID, action, sourceID)
}

// A Filter picks a page of a user's tasks. An empty list or a zero time picks all.
type Filter struct {
	UserID            string
	Statuses, Actions []string
	// Top and Nested pick tasks without a parent and with one.
	Top, Nested bool
	ParentID    int64
	From, To    time.Time // both included
	// Tree fills in each task's Children.
	Tree          bool
	Limit, Offset int
}

// Labels lists the actions that tasks can have.
func (r *Runner) Labels() []string {
	labels := []string{Received}
	for purpose := range r.kinds {
		labels = append(labels, string(purpose))
	}
	slices.Sort(labels)
	return labels
}

// List returns a page of tasks, newest first.
func (r *Runner) List(reader store.Reader, f Filter) ([]Task, error) {
	f.Statuses, f.Actions = among(Statuses(), f.Statuses), among(r.Labels(), f.Actions)
	from, to := f.From.UnixMilli(), int64(math.MaxInt64)
	if !f.To.IsZero() {
		to = f.To.UnixMilli()
	}
	if f.ParentID != 0 { // a task has only a few
		tasks, err := Subtasks(reader, f.UserID, f.ParentID)
		tasks = slices.DeleteFunc(tasks, func(t Task) bool {
			at := t.Created.UnixMilli()
			return !f.Nested || !slices.Contains(f.Statuses, t.Status) || !slices.Contains(f.Actions, t.Action) || at < from || at > to
		})
		slices.Reverse(tasks)
		return tasks[min(f.Offset, len(tasks)):min(f.Offset+f.Limit, len(tasks))], err
	}

	// Each group of like tasks is one stretch of the index, already in order. Merging
	// the stretches costs the same however rare the tasks are that the filter wants.
	var groups []string
	group := `SELECT created_at, id FROM tasks WHERE user_id = $1 AND nested = $%d AND status = $%d AND action = $%d AND created_at BETWEEN $2 AND $3`
	if r.DB.Postgres() { // which would otherwise sort them all
		group = `SELECT * FROM (` + group + ` ORDER BY created_at DESC, id DESC LIMIT $4::bigint + $5::bigint) newest`
	}
	args := []any{f.UserID, from, to, f.Limit, f.Offset}
	for i, wanted := range []bool{f.Top, f.Nested} {
		for _, status := range f.Statuses {
			for _, action := range f.Actions {
				if wanted {
					args = append(args, i == 1, status, action)
					groups = append(groups, fmt.Sprintf(group, len(args)-2, len(args)-1, len(args)))
				}
			}
		}
	}
	if len(groups) == 0 {
		return []Task{}, nil
	}
	page := `(SELECT id FROM (` + strings.Join(groups, ` UNION ALL `) + ` ORDER BY created_at DESC, id DESC LIMIT $4 OFFSET $5) page)`
	tasks, err := store.All(reader, taskFields, selectTasks+`WHERE id IN `+page, args...)
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID)) })
	if err != nil || !f.Tree {
		return tasks, err
	}
	subtasks, err := store.All(reader, taskFields, selectTasks+`WHERE parent_id <> 0 AND parent_id IN `+page+` ORDER BY id`, args...)
	children := map[int64][]Task{}
	for _, t := range subtasks {
		children[t.ParentID] = append(children[t.ParentID], t)
	}
	for i := range tasks {
		tasks[i].Children = append([]Task{}, children[tasks[i].ID]...)
	}
	return tasks, err
}

// among returns those of all that are wanted, or all if none is named.
func among(all, wanted []string) []string {
	return slices.DeleteFunc(all, func(s string) bool { return len(wanted) > 0 && !slices.Contains(wanted, s) })
}
