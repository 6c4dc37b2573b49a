package job

import (
	"slices"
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
