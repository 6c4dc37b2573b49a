package job_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"claw/internal/chat"
	"claw/internal/job"
	"claw/internal/job/jobtest"
	"claw/internal/proptest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func TestListAgreesWithAPlainScan(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		users, actions := []string{"ann", "bob"}, []string{"agent_task", "schedule"}
		w := jobtest.New(t, db, nil)
		w.Start(func(jobs *job.Runner) func(context.Context) {
			for _, action := range actions {
				jobs.Declare(job.Kind{Action: action})
			}
			return func(context.Context) {}
		})
		for _, name := range users {
			w.User(name, chat.Member, "")
		}
		var all []job.Task // newest first
		random := rand.New(rand.NewPCG(1, 2))
		for id := int64(1); id <= 120; id++ {
			task := job.Task{ID: id, UserID: users[random.IntN(2)], Action: actions[random.IntN(2)], Status: job.Statuses()[random.IntN(4)], Created: time.UnixMilli(1 + id/3)}
			if id > 10 && random.IntN(2) == 0 {
				parent := all[len(all)-1-random.IntN(10)]
				task.ParentID, task.UserID = parent.ID, parent.UserID
			}
			_, err := db.Exec(t.Context(), `INSERT INTO tasks (user_id, parent_id, nested, action, source_id, status, created_at, title, delivery)
				VALUES ($1, $2, $3, $4, 0, $5, $6, '', '{}')`, task.UserID, task.ParentID, task.ParentID != 0, task.Action, task.Status, store.Time(&task.Created))
			w.Must(err)
			all = slices.Insert(all, 0, task)
		}
		ids := func(tasks []job.Task, keep func(job.Task) bool) (ids []int64) {
			for _, task := range tasks {
				if keep == nil || keep(task) {
					ids = append(ids, task.ID)
				}
			}
			return ids
		}

		proptest.Check(t, func(t *rapid.T) {
			f := job.Filter{
				UserID:   rapid.SampledFrom(users).Draw(t, "user"),
				Statuses: rapid.SliceOfN(rapid.SampledFrom(job.Statuses()), 1, 5).Draw(t, "statuses"),
				Actions:  rapid.SliceOfN(rapid.SampledFrom(actions), 1, 3).Draw(t, "actions"),
				Top:      rapid.Bool().Draw(t, "top"), Nested: rapid.Bool().Draw(t, "nested"),
				ParentID: max(0, rapid.Int64Range(-30, 10).Draw(t, "parent")),
				From:     time.UnixMilli(rapid.Int64Range(0, 20).Draw(t, "from")), To: time.UnixMilli(45 - rapid.Int64Range(0, 25).Draw(t, "to")),
				Limit: rapid.IntRange(1, 30).Draw(t, "limit"), Offset: rapid.IntRange(0, 5).Draw(t, "offset"),
			}
			f.Tree = f.ParentID == 0
			want := ids(all, func(task job.Task) bool {
				return task.UserID == f.UserID && slices.Contains(f.Statuses, task.Status) && slices.Contains(f.Actions, task.Action) &&
					(task.ParentID == 0 && f.Top || task.ParentID != 0 && f.Nested) && (f.ParentID == 0 || f.ParentID == task.ParentID) &&
					!task.Created.Before(f.From) && !task.Created.After(f.To)
			})
			want = want[min(f.Offset, len(want)):min(f.Offset+f.Limit, len(want))]
			got, err := w.Jobs.List(db.Read(t.Context()), f)
			if err != nil || !slices.Equal(ids(got, nil), want) {
				t.Fatalf("got %v, %v, want %v", ids(got, nil), err, want)
			}
			for _, parent := range got {
				children := ids(all, func(task job.Task) bool { return f.Tree && task.ParentID == parent.ID })
				if slices.Reverse(children); !slices.Equal(ids(parent.Children, nil), children) {
					t.Fatalf("task %d has children %v, want %v", parent.ID, ids(parent.Children, nil), children)
				}
			}
		})
	})
}
