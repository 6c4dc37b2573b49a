package job

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"claw/internal/store"
)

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

// span is From and To as they are stored.
func (f Filter) span() (from, to int64) {
	if f.To.IsZero() {
		return f.From.UnixMilli(), math.MaxInt64
	}
	return f.From.UnixMilli(), f.To.UnixMilli()
}

// List returns a page of tasks, newest first.
func (r *Runner) List(reader store.Reader, f Filter) ([]Task, error) {
	f.Statuses, f.Actions = among(Statuses(), f.Statuses), among(r.Labels(), f.Actions)
	if f.ParentID != 0 {
		return listSubtasks(reader, f)
	}
	page, args := r.pageQuery(f)
	if page == "" {
		return []Task{}, nil
	}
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

// listSubtasks filters in memory, since a task has only a few.
func listSubtasks(reader store.Reader, f Filter) ([]Task, error) {
	from, to := f.span()
	tasks, err := Subtasks(reader, f.UserID, f.ParentID)
	tasks = slices.DeleteFunc(tasks, func(t Task) bool {
		at := t.Created.UnixMilli()
		return !f.Nested || !slices.Contains(f.Statuses, t.Status) || !slices.Contains(f.Actions, t.Action) || at < from || at > to
	})
	slices.Reverse(tasks)
	return tasks[min(f.Offset, len(tasks)):min(f.Offset+f.Limit, len(tasks))], err
}

// pageQuery selects the ids of a page, and is empty if the filter picks nothing. Each group of like tasks is one
// stretch of the index, already in order. Merging the stretches costs the same however rare the wanted tasks are.
func (r *Runner) pageQuery(f Filter) (query string, args []any) {
	group := `SELECT created_at, id FROM tasks WHERE user_id = $1 AND nested = $%d AND status = $%d AND action = $%d AND created_at BETWEEN $2 AND $3`
	if r.DB.Postgres() { // which would otherwise sort them all
		group = `SELECT * FROM (` + group + ` ORDER BY created_at DESC, id DESC LIMIT $4::bigint + $5::bigint) newest`
	}
	var levels []bool // the wanted values of nested
	if f.Top {
		levels = append(levels, false)
	}
	if f.Nested {
		levels = append(levels, true)
	}
	from, to := f.span()
	args = []any{f.UserID, from, to, f.Limit, f.Offset}
	var groups []string
	for _, nested := range levels {
		for _, status := range f.Statuses {
			for _, action := range f.Actions {
				args = append(args, nested, status, action)
				groups = append(groups, fmt.Sprintf(group, len(args)-2, len(args)-1, len(args)))
			}
		}
	}
	if len(groups) == 0 {
		return "", nil
	}
	return `(SELECT id FROM (` + strings.Join(groups, ` UNION ALL `) + ` ORDER BY created_at DESC, id DESC LIMIT $4 OFFSET $5) page)`, args
}

// among returns those of all that are wanted, or all if none is named.
func among(all, wanted []string) []string {
	return slices.DeleteFunc(all, func(s string) bool { return len(wanted) > 0 && !slices.Contains(wanted, s) })
}
