package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/job"
	"claw/internal/store"
	"claw/internal/text"
)

type toolArgs struct {
	Action string `json:"action" enum:"create,list,delete"`
	When   string `json:"when,omitempty" help:"cron, 'every 10m', 'in 2h' or local ISO time"`
	Prompt string `json:"prompt,omitempty" help:"self-contained"`
	ID     string `json:"id,omitempty"`
	Alert  bool   `json:"alert,omitempty" help:"tell everyone"`
}

type commandArgs struct {
	Verb string `json:"verb,omitempty" enum:"list,remove,delete,pause,resume"`
	ID   string `json:"id,omitempty"`
}

type zoneArgs struct {
	Zone string `json:"zone,omitempty" cmd:"rest"`
}

// Refine lets a question skip the queue, while a change keeps its place before the next message.
func (a zoneArgs) Refine(spec *action.Spec) {
	if a.Zone == "" {
		spec.Mode = action.Instant
	}
}

// Actions declares the tool and the commands.
func (s *Scheduler) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{
			Name: "schedule", Tool: "Reminders and recurring jobs. Standing checks go in HEARTBEAT.md.", Permission: permission(), Ordered: true,
		}, func(ctx context.Context, call *action.Call, args toolArgs) (any, error) {
			if args.Action == "create" {
				return s.create(ctx, call, args)
			}
			return s.manage(ctx, call, commandArgs{args.Action, args.ID})
		}),
		action.New(action.Spec{
			Name: "schedules", Usage: "[remove|pause|resume ID]", Help: "List or change your schedules", Permission: permission(), Mode: action.Instant,
		}, s.manage),
		action.New(action.Spec{
			Name: "timezone", Usage: "[ZONE]", Help: "Show or set your time zone", Repeatable: true,
			Permission: access.Permission{Name: "user:timezone", Rank: chat.Guest},
		}, s.timezone),
	}
}

func (s *Scheduler) create(ctx context.Context, call *action.Call, args toolArgs) (any, error) {
	now := time.Now().In(call.User.Location())
	r, err := parseRule(args.When, now)
	if err != nil {
		return nil, err
	}
	next, prompt := r.first(now), strings.TrimSpace(text.Clean(args.Prompt))
	switch {
	case next.IsZero() && r.cron != nil:
		return nil, fmt.Errorf("%q never comes: no month that it names has that day", r.text)
	case !next.After(now):
		return nil, fmt.Errorf("%s is in the past; it is now %s", spelled(next), spelled(now))
	case prompt == "":
		return nil, errors.New("prompt is required")
	}
	if err := job.CheckStanding(ctx, call, prompt, args.Alert, s.confirm); err != nil {
		return nil, err
	}
	var id int64
	err = s.db.Write(ctx, func(tx *store.Tx) error {
		if err := s.lock(tx, call.User.ID); err != nil {
			return err
		}
		if count, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM schedules WHERE user_id = $1`, call.User.ID); err != nil {
			return err
		} else if count >= MaxPerUser {
			return fmt.Errorf("you have %d schedules, which is the limit", MaxPerUser)
		}
		id, err = store.One(tx, store.Column[int64], `INSERT INTO schedules (user_id, state, next_at, created_at, alert, rule, origin, prompt)
			VALUES ($1, 'waiting', $2, $3, $4, $5, $6, $7) RETURNING id`,
			call.User.ID, store.Time(&next), store.Time(&now), args.Alert, r.text, store.JSON(job.OriginOf(call)), prompt)
		return err
	})
	created := fmt.Sprintf("Created schedule %d. Next run: %s.", id, spelled(next))
	if call.User.Timezone == "" && r.every == 0 {
		created += " That is the gateway's time zone; /timezone sets your own."
	}
	return created, err
}

func (s *Scheduler) manage(ctx context.Context, call *action.Call, args commandArgs) (said any, err error) {
	if args.Verb == "" || args.Verb == "list" {
		return s.list(ctx, call)
	} else if args.ID == "" {
		return nil, errors.New("name a schedule by its id, which /schedules shows")
	}
	err = s.change(ctx, call.User.ID, args.ID, func(tx *store.Tx, one schedule) (err error) {
		switch {
		case !one.origin.ShownIn(call):
			return store.ErrNotFound
		case args.Verb == "pause":
			said = fmt.Sprintf("Paused schedule %d.", one.id)
			return tx.Exec(`UPDATE schedules SET state = 'paused' WHERE id = $1`, one.id)
		case args.Verb == "resume":
			said, err = resume(tx, one, time.Now().In(call.User.Location()))
			return err
		}
		said = fmt.Sprintf("Removed schedule %d.", one.id)
		return remove(tx, one)
	})
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("there is no schedule %.20q", args.ID)
	}
	return said, err
}

// change runs fn on a schedule of a user's, or fails with store.ErrNotFound.
func (s *Scheduler) change(ctx context.Context, userID, id string, fn func(*store.Tx, schedule) error) error {
	return s.db.Write(ctx, func(tx *store.Tx) error {
		if err := s.lock(tx, userID); err != nil {
			return err
		}
		one, err := store.One(tx, fields, selectSchedules+`WHERE id = $1 AND user_id = $2`, job.ParseID(id), userID)
		if err != nil {
			return err
		}
		return fn(tx, one)
	})
}

func remove(tx *store.Tx, one schedule) error {
	return tx.Exec(`DELETE FROM schedules WHERE id = $1`, one.id)
}

// resume leaves out the runs that the pause covered, except a schedule's only one.
func resume(tx *store.Tx, one schedule, now time.Time) (string, error) {
	unfinished, err := job.Unfinished(tx, one.userID, label, one.id)
	if err != nil {
		return "", err
	}
	one.state = waiting
	if unfinished > 0 {
		one.state = running
	}
	if next := one.rule(now).next(one.next, now); one.next.Before(now) && !next.IsZero() {
		one.next = next
	}
	return "Resumed schedule " + one.line(now.Location()),
		tx.Exec(`UPDATE schedules SET state = $2, next_at = $3, failures = 0 WHERE id = $1`, one.id, one.state, store.Time(&one.next))
}

func (s *Scheduler) list(ctx context.Context, call *action.Call) (any, error) {
	all, err := ofUser(s.db.Read(ctx), call.User.ID)
	all = slices.DeleteFunc(all, func(one schedule) bool { return !one.origin.ShownIn(call) })
	if len(all) == 0 {
		return "No schedules. Ask for one, as in: schedule a daily summary at 9am", err
	}
	zone := call.User.Location()
	lines := []string{fmt.Sprintf("Schedules (%d):", len(all))}
	for _, one := range all {
		lines = append(lines, "  "+one.line(zone), "    "+text.Line(one.prompt, 200))
		if one.lastError != "" {
			lines = append(lines, "    Last run: "+text.Line(one.lastError, 200))
		}
	}
	return strings.Join(lines, "\n"), nil
}

func (s schedule) line(zone *time.Location) string {
	facts := []string{s.when}
	if kindOf(s.when) == once {
		facts = []string{once}
	}
	if s.alert {
		facts = append(facts, "alert")
	}
	if s.state != waiting {
		facts = append(facts, s.state)
	}
	if s.state != paused && !s.next.IsZero() {
		facts = append(facts, "next "+spelled(s.next.In(zone)))
	}
	return fmt.Sprintf("%d: %s", s.id, strings.Join(facts, ", "))
}

func (s *Scheduler) timezone(ctx context.Context, call *action.Call, args zoneArgs) (any, error) {
	user := call.User
	if args.Zone != "" {
		name, err := chat.ZoneName(args.Zone)
		if err != nil {
			return nil, err
		}
		if user, err = s.jobs.Directory.Update(ctx, user.ID, func(u *chat.User) { u.Timezone = name }); err != nil {
			return nil, err
		}
	}
	return fmt.Sprintf("Time zone: %s. It is %s.", cmp.Or(user.Timezone, "the gateway's"), spelled(time.Now().In(user.Location()))), nil
}
