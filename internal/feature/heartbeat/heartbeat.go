// Package heartbeat has the agent go through a user's HEARTBEAT.md at intervals, and speak only if something needs them.
package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	label    = "heartbeat"
	fileName = "HEARTBEAT.md"
	maxFile  = 16 << 10
	// longestBackoff bounds the wait after failures, which doubles with each.
	longestBackoff = 24 * time.Hour
)

func permission() access.Permission {
	return access.Permission{Name: "agent:heartbeat", Rank: chat.Member}
}

// A Heart beats for every user who has something to check.
type Heart struct {
	config.Heartbeat
	jobs *job.Runner
}

// New returns a heart, having declared its kind of work.
func New(jobs *job.Runner, cfg config.Heartbeat) *Heart {
	jobs.Declare(job.Kind{
		Action: label, Permission: permission(), Silence: "HEARTBEAT_OK", Ended: ended,
		Instructions: "This is a periodic check, not a message from the user, and nobody can answer questions. The message is their " + fileName +
			": do what it says is due now. If something needs their attention, answer with just that. Otherwise answer only HEARTBEAT_OK.",
		Name: func(job.Task) string { return "Heartbeat" },
	})
	return &Heart{cfg, jobs}
}

// A check is what is known of a user's last heartbeat.
type check struct {
	at       time.Time
	failures int
	said     string
}

func lastCheck(r store.Reader, userID string) (check, error) {
	p, err := store.One(r, func(p *check) []any { return []any{store.Time(&p.at), &p.failures, &p.said} },
		`SELECT last_at, failures, said FROM heartbeats WHERE user_id = $1`, userID)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return p, err
}

// Run beats until ctx ends, on one gateway at a time.
func (h *Heart) Run(ctx context.Context) {
	// Channels connect first, and a gateway that is started for one message makes no check.
	if h.Every.Duration == 0 || !clock.Sleep(ctx, min(h.Every.Duration, time.Minute)) {
		return
	}
	_ = h.jobs.DB.Lead(ctx, label, func(ctx context.Context) error { // which has no error to return
		clock.NewBell().Repeat(ctx, label, h.beat)
		return nil
	})
}

// beat starts the checks that are due, and returns when to look again.
func (h *Heart) beat(ctx context.Context) (time.Time, error) {
	now := time.Now()
	looks := []time.Time{now.Add(h.Every.Duration)}
	users, err := h.jobs.Directory.Users(ctx)
	for _, user := range users {
		if !h.jobs.Actions.Policy.Allows(user.Rank, permission()) {
			continue
		}
		due, failure := h.beatFor(ctx, user, now)
		err = errors.Join(err, failure)
		if due.After(now) {
			looks = append(looks, due)
		}
	}
	return slices.MinFunc(looks, time.Time.Compare), err
}

// beatFor starts a user's check if it is due, and otherwise returns when it will be.
func (h *Heart) beatFor(ctx context.Context, user chat.User, now time.Time) (due time.Time, err error) {
	note, unreadable := h.note(user.ID)
	if note == "" && unreadable == nil {
		return due, nil
	}
	last, err := lastCheck(h.jobs.DB.Read(ctx), user.ID)
	if err != nil {
		return due, err
	}
	due = h.ActiveHours.Next(h.nextCheck(last, now).In(user.Location()))
	if due.After(now) {
		return due, nil
	}
	err = h.jobs.DB.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Exec(`INSERT INTO heartbeats (user_id, last_at) VALUES ($1, $2) ON CONFLICT (user_id) DO UPDATE SET last_at = $2`,
			user.ID, store.Time(&now)); err != nil {
			return err
		}
		if unreadable != nil {
			return h.complain(tx, user.ID, last, "The heartbeat does not run: "+unreadable.Error())
		}
		return h.start(tx, user.ID, note, last, now)
	})
	if errors.Is(err, gateway.ErrQueueFull) || errors.Is(err, job.ErrUnpaired) { // the next beat may find that changed
		err = nil
	}
	return due, err
}

// nextCheck is when the check after the last one is due, or now if that has passed.
func (h *Heart) nextCheck(last check, now time.Time) time.Time {
	wait := h.Every.Duration
	for i := 0; i < last.failures && wait < longestBackoff; i++ {
		wait = min(2*wait, longestBackoff)
	}
	due, clockWasAhead := last.at.Add(wait), last.at.After(now.Add(wait))
	if due.Before(now) || clockWasAhead {
		return now
	}
	return due
}

// start begins a check, unless the last one still runs.
func (h *Heart) start(tx *store.Tx, userID, note string, last check, now time.Time) error {
	if unfinished, err := job.Unfinished(tx, userID, label, 0); unfinished > 0 || err != nil {
		return err
	}
	if last.said != "" {
		note += fmt.Sprintf("\n\n(You have told the user this already, so leave it out unless it has changed or is asked for each time. If it is over, say so: %q)", last.said)
	}
	_, err := h.jobs.Start(tx, job.Order{
		UserID: userID, Action: label, Firing: fmt.Sprintf("heartbeat-%s-%d", userID, now.UnixMilli()), Title: fileName, Prompt: note,
	})
	return err
}

// complain tells a user of a problem, unless that is the last thing they heard.
func (h *Heart) complain(tx *store.Tx, userID string, last check, problem string) error {
	if last.said == problem {
		return nil
	}
	if err := tx.Exec(`UPDATE heartbeats SET said = $2 WHERE user_id = $1`, userID, problem); err != nil {
		return err
	}
	return h.jobs.Tell(tx, userID, job.Delivery{}, problem)
}

func ended(tx *store.Tx, t job.Task) error {
	switch {
	case t.Broke():
		return tx.Exec(`UPDATE heartbeats SET failures = failures + 1 WHERE user_id = $1`, t.UserID)
	case t.Status == job.Failed || t.Delivery.Group != "":
		return nil
	case t.Result == "":
		return tx.Exec(`UPDATE heartbeats SET failures = 0 WHERE user_id = $1`, t.UserID)
	}
	said := t.Ended.UTC().Format("2006-01-02 15:04 MST: ") + text.Head(t.Result, 500)
	return tx.Exec(`UPDATE heartbeats SET failures = 0, said = $2 WHERE user_id = $1`, t.UserID, said)
}

// note returns a space's HEARTBEAT.md without its comments, or "" if it asks for nothing.
func (h *Heart) note(space string) (string, error) {
	for _, name := range []string{fileName, "heartbeat.md", "Heartbeat.md", "HEARTBEAT.MD"} {
		if content, err := h.jobs.Spaces.Read(space, name, maxFile); !errors.Is(err, fs.ErrNotExist) {
			return requests(text.Decode(content)), err
		}
	}
	return "", nil
}

// requests drops a note's comments, and all of it if only headings, fences and empty lists remain.
func requests(note string) string {
	note = regexp.MustCompile(`(?s)<!--.*?-->`).ReplaceAllString(note, "")
	frame := regexp.MustCompile("(?m)^[ \t]*(#+([^#0-9\n].*)?|.*\n==+ *|```[a-z]*|[0-9]+[.)] *)$")
	if !strings.ContainsFunc(frame.ReplaceAllString(note, ""), func(r rune) bool { return unicode.In(r, unicode.L, unicode.N) }) {
		return ""
	}
	return strings.TrimSpace(note)
}

// Action declares /heartbeat.
func (h *Heart) Action() *action.Action {
	return action.New(action.Spec{Name: "heartbeat", Help: "Go through " + fileName + " now", Permission: permission(), Mode: action.Aside}, h.checkNow)
}

func (h *Heart) checkNow(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	note, err := h.note(call.Space)
	if note == "" {
		return "Heartbeat skipped: there is nothing to check in " + fileName + ". Ask the agent to write there what it should keep an eye on.", err
	}
	var id int64
	if err := h.jobs.DB.Write(ctx, func(tx *store.Tx) (err error) {
		id, err = h.jobs.Start(tx, job.Order{
			UserID: call.User.ID, Action: label, Title: fileName, Prompt: note, Delivery: job.Delivery{Origin: job.OriginOf(call), Waiter: h.jobs.DB.Self()},
		})
		return err
	}); err != nil {
		return nil, err
	}
	task, err := h.jobs.Wait(ctx, call.User.ID, id)
	switch {
	case err != nil:
		return nil, err
	case task.Status == job.Failed:
		return nil, task.Failure.Because("Heartbeat failed: " + task.Error)
	case task.Result == "":
		return "Heartbeat done: nothing needs your attention.", nil
	}
	return chat.Reply{Text: "Heartbeat:\n\n" + task.Result, Markdown: true}, nil
}
