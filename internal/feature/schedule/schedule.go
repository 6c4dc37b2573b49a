// Package schedule runs prompts at set times. The table is the only state: a
// firing moves its schedule on in the commit that starts its task, so it
// happens once whatever is restarted.
package schedule

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/store"
)

const (
	label = "schedule"
	// MaxPerUser bounds one user's schedules.
	MaxPerUser = 1000
	// maxRunning bounds one user's schedules that run at once. Others that are due wait for them.
	maxRunning = 16
	// maxFailures in a row pause a schedule.
	maxFailures = 3
	// lateAfter is the delay from which a run is told that it is late.
	lateAfter = 5 * time.Minute
)

// The states of a schedule.
const (
	waiting = "waiting"
	running = "running"
	paused  = "paused"
)

func permission() access.Permission {
	return access.Permission{Name: "tools:schedule", Rank: chat.Member}
}

type schedule struct {
	id                  int64
	userID, state       string
	next, last, created time.Time
	failures            int
	alert               bool
	when, lastError     string
	origin              job.Origin
	prompt              string
}

const selectSchedules = `SELECT id, user_id, state, next_at, last_at, created_at, failures, alert, rule, last_error, origin, prompt FROM schedules `

func fields(s *schedule) []any {
	return []any{
		&s.id, &s.userID, &s.state, store.Time(&s.next), store.Time(&s.last), store.Time(&s.created),
		&s.failures, &s.alert, &s.when, &s.lastError, store.JSON(&s.origin), &s.prompt,
	}
}

func ofUser(r store.Reader, userID string) ([]schedule, error) {
	return store.All(r, fields, selectSchedules+`WHERE user_id = $1 ORDER BY id LIMIT $2`, userID, MaxPerUser)
}

// rule is the zero rule, which never fires, if the stored text cannot be read.
func (s schedule) rule(now time.Time) rule {
	r, _ := parseRule(s.when, now)
	return r
}

// A Scheduler keeps the schedules.
type Scheduler struct {
	jobs    *job.Runner
	db      *store.DB
	confirm job.Confirm
	changed store.Topic[struct{}]
}

// New returns a scheduler, having declared its kind of work.
func New(jobs *job.Runner, confirm job.Confirm) *Scheduler {
	s := &Scheduler{jobs, jobs.DB, confirm, store.NewTopic[struct{}](jobs.DB, "schedules")}
	jobs.Declare(job.Kind{
		Action: label, Permission: permission(), Silence: job.NothingToTell, Ended: s.ended,
		Instructions: "The message is one that the user scheduled earlier, and its time has come. Do it now, and do not schedule it again. " +
			job.Unattended,
		Name: func(t job.Task) string { return fmt.Sprint("Schedule ", t.SourceID) },
	})
	return s
}

// Run fires schedules until ctx ends, on one gateway at a time.
func (s *Scheduler) Run(ctx context.Context) {
	bell := clock.NewBell()
	defer s.changed.Subscribe(func(struct{}) { bell.Ring() })()
	defer s.db.OnGap(bell.Ring)()
	_ = s.db.Lead(ctx, "schedules", func(ctx context.Context) error { // which has no error to return
		looked := int64(math.MaxInt64)
		bell.Repeat(ctx, "schedules", func(ctx context.Context) (time.Time, error) {
			now := store.Now()
			if now < looked {
				if err := s.rewind(ctx); err != nil {
					return time.Time{}, err
				}
			}
			looked = now
			return s.fireDue(ctx)
		})
		return nil
	})
}

// lock keeps a user's schedules still for the rest of tx, and has the timer look again after it.
func (s *Scheduler) lock(tx *store.Tx, userID string) error {
	tx.OnCommit(func() { s.changed.Publish(struct{}{}) })
	return tx.Lock("schedules " + userID)
}

// rewind brings back the schedules that fired while the clock was more than a day ahead, and would now wait for that date.
func (s *Scheduler) rewind(ctx context.Context) error {
	strayed, err := store.All(s.db.Read(ctx), fields, selectSchedules+`WHERE last_at > $1 AND next_at > last_at`, time.Now().Add(24*time.Hour).UnixMilli())
	for _, one := range strayed {
		user, failure := s.jobs.Directory.User(ctx, one.userID)
		if failure == nil {
			failure = s.db.Write(ctx, func(tx *store.Tx) error { return replan(tx, one, user) })
		}
		err = errors.Join(err, failure)
	}
	return err
}

func replan(tx *store.Tx, one schedule, user chat.User) error {
	now := time.Now().In(user.Location())
	return tx.Exec(`UPDATE schedules SET next_at = $2 WHERE id = $1`, one.id, store.Time(new(one.rule(now).first(now))))
}

// fireDue fires what is due, and returns when to look again.
func (s *Scheduler) fireDue(ctx context.Context) (time.Time, error) {
	for {
		first, err := store.One(s.db.Read(ctx), fields, selectSchedules+`WHERE state = 'waiting' AND user_id NOT IN
			(SELECT user_id FROM schedules WHERE state = 'running' GROUP BY user_id HAVING COUNT(*) >= $1) ORDER BY next_at LIMIT 1`, maxRunning)
		if errors.Is(err, store.ErrNotFound) {
			return time.Time{}, nil
		} else if err != nil || first.next.After(time.Now()) {
			return first.next, err
		}
		user, err := s.jobs.Directory.User(ctx, first.userID)
		if err == nil {
			err = s.db.Write(ctx, func(tx *store.Tx) error { return s.fire(tx, first, time.Now().In(user.Location())) })
		}
		if err != nil {
			return time.Time{}, err
		}
	}
}

// fire starts one run for all the times that have passed, and moves the schedule on.
func (s *Scheduler) fire(tx *store.Tx, due schedule, now time.Time) error {
	if err := s.lock(tx, due.userID); err != nil {
		return err
	}
	next, prompt := due.rule(now).next(due.next, now), due.prompt
	taken, err := tx.Change(`UPDATE schedules SET state = 'running', next_at = $3, last_at = $4 WHERE id = $1 AND next_at = $2 AND state = 'waiting'`,
		due.id, store.Time(&due.next), store.Time(&next), store.Time(&now))
	if taken == 0 {
		return err
	}
	if now.Sub(due.next) > lateAfter {
		prompt += "\n\n(This is late: it was due on " + spelled(due.next.In(now.Location())) + ".)"
	}
	id, err := s.jobs.Start(tx, job.Order{
		UserID: due.userID, Action: label, SourceID: due.id, Firing: fmt.Sprintf("schedule-%d-%d", due.id, due.next.UnixMilli()),
		Title: due.prompt, Prompt: prompt, Delivery: job.Delivery{Origin: due.origin, Alert: due.alert},
	})
	state := waiting
	switch {
	case errors.Is(err, gateway.ErrQueueFull):
		next = now.Add(time.Minute)
	case errors.Is(err, job.ErrUnpaired):
		state, next = paused, due.next
	case err != nil || id != 0:
		return err
	case next.IsZero(): // this firing has run before, and was its only one
		return remove(tx, due)
	}
	return tx.Exec(`UPDATE schedules SET state = $2, next_at = $3 WHERE id = $1`, due.id, state, store.Time(&next))
}

// ended lets a schedule wait again after its run, or ends or pauses it.
func (s *Scheduler) ended(tx *store.Tx, t job.Task) error {
	if err := s.lock(tx, t.UserID); err != nil {
		return err
	}
	ran, err := store.One(tx, fields, selectSchedules+`WHERE id = $1`, t.SourceID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if ran.next.IsZero() {
		return remove(tx, ran)
	}
	if t.Broke() {
		ran.failures++
	} else if t.Status == job.Completed {
		ran.failures = 0
	}
	if ran.state == running && ran.failures >= maxFailures {
		ran.state = paused
		if err := s.jobs.Tell(tx, t.UserID, job.Delivery{Origin: t.Delivery.Origin}, fmt.Sprintf(
			"Schedule %d is paused, as it failed %d times in a row: %s\n\nTo start it again: /schedules resume %[1]d", ran.id, ran.failures, t.Error)); err != nil {
			return err
		}
	} else if ran.state == running {
		ran.state = waiting
	}
	return tx.Exec(`UPDATE schedules SET state = $2, failures = $3, last_error = $4 WHERE id = $1`, ran.id, ran.state, ran.failures, t.Error)
}

// Rezone moves a user's times of day into the time zone that they now have.
func (s *Scheduler) Rezone(tx *store.Tx, user chat.User) error {
	if err := s.lock(tx, user.ID); err != nil {
		return err
	}
	all, err := ofUser(tx, user.ID)
	for _, one := range all {
		if err == nil && kindOf(one.when) != byInterval && one.next.After(time.Now()) {
			err = replan(tx, one, user)
		}
	}
	return err
}

func spelled(t time.Time) string { return t.Format("Mon 2006-01-02 15:04 MST") }
