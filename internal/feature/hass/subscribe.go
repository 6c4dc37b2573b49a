package hass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"claw/internal/action"
	"claw/internal/job"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	maxSubscriptions = 200
	maxPatterns      = 100
	defaultCooldown  = time.Minute
	maxCooldown      = 31 * 24 * 60 * 60 // seconds
)

// A subscription wakes the agent when entities change.
type subscription struct {
	ID     int64
	UserID string
	Fired  time.Time
	Terms  terms
	Seen   checkpoint `json:"-"` // too large for a notice
}

// terms say what a subscription watches and does. Their JSON is a stored format.
type terms struct {
	Patterns []string      `json:"patterns"`
	To       string        `json:"to,omitempty"` // the only new state that counts
	Cooldown time.Duration `json:"cooldown"`
	Prompt   string        `json:"prompt,omitempty"`
	Alert    bool          `json:"alert,omitempty"`
	Origin   job.Origin    `json:"origin"`
}

func (t terms) covers(id string) bool {
	return slices.ContainsFunc(t.Patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, id) // a malformed one matches nothing, and so is refused when it is typed
		return matches
	})
}

func subscriptions(r store.Reader) ([]subscription, error) {
	return store.All(r, func(s *subscription) []any {
		return []any{&s.ID, &s.UserID, store.Time(&s.Fired), store.JSON(&s.Terms), store.JSON(&s.Seen)}
	}, `SELECT id, user_id, fired_at, terms, seen FROM hass_subscriptions ORDER BY id`)
}

func (h *Home) subscribe(ctx context.Context, call *action.Call, args toolArgs) (any, error) {
	t, err := termsOf(call, args)
	if err != nil {
		return nil, err
	}
	covered := slices.DeleteFunc(h.all(), func(e *entity) bool { return !t.covers(e.ID) })
	if err := t.check(covered); err != nil {
		return nil, err
	}
	if err := job.CheckStanding(ctx, call, strings.TrimSpace(args.Entity+" "+t.Prompt), t.Alert, h.askOwner); err != nil {
		return nil, err
	}
	s := subscription{UserID: call.User.ID, Terms: t}
	for _, e := range covered {
		s.Seen.take(e)
	}
	err = h.jobs.DB.Write(ctx, func(tx *store.Tx) error {
		count, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM hass_subscriptions`)
		if err != nil {
			return err
		} else if count >= maxSubscriptions {
			return fmt.Errorf("there are %d subscriptions, which is the limit", maxSubscriptions)
		}
		tx.OnCommit(func() { h.edits.Publish(s) })
		s.ID, err = store.One(tx, store.Column[int64], `INSERT INTO hass_subscriptions (user_id, terms, seen) VALUES ($1, $2, $3) RETURNING id`,
			s.UserID, store.JSON(t), store.JSON(s.Seen))
		return err
	})
	return "Subscribed. " + s.String(), err
}

func termsOf(call *action.Call, args toolArgs) (terms, error) {
	t := terms{To: text.Line(args.To, 255), Cooldown: defaultCooldown, Prompt: strings.TrimSpace(args.Prompt), Alert: args.Alert, Origin: job.OriginOf(call)}
	t.Patterns, _ = idList(args.Entity)
	if len(t.Patterns) == 0 || len(t.Patterns) > maxPatterns {
		return t, fmt.Errorf("entity is required: from 1 to %d ids or patterns such as binary_sensor.*_door, with commas between", maxPatterns)
	}
	if args.Cooldown != nil {
		if *args.Cooldown < 0 || *args.Cooldown > maxCooldown {
			return t, errors.New("cooldown is in seconds, from 0 to a month")
		}
		t.Cooldown = time.Duration(*args.Cooldown) * time.Second
	}
	return t, nil
}

// check refuses terms that would wait for ever, given the entities that they cover.
func (t terms) check(covered []*entity) error {
	for _, pattern := range t.Patterns {
		if !slices.ContainsFunc(covered, func(e *entity) bool { return terms{Patterns: []string{pattern}}.covers(e.ID) }) {
			return fmt.Errorf("no entity matches %.80q; use find", pattern)
		}
	}
	to := strings.ToLower(t.To)
	if strings.ContainsAny(to, "<>=,|*") || oneOf(to, "any changed") || strings.HasPrefix(to, "above ") || strings.HasPrefix(to, "below ") {
		return errors.New("to is one exact state; for anything else leave it out, and put the condition into prompt")
	}
	hasOtherStates := func(e *entity) bool { return !oneOf(domainOf(e.ID), "binary_sensor fan input_boolean light switch") }
	if definite(to) && !oneOf(to, "on off") && !slices.ContainsFunc(covered, hasOtherStates) {
		return fmt.Errorf("%s is only ever on or off; open, detected and the like are on", covered[0].ID)
	}
	return nil
}

// unsubscribe answers a missing or wrong id with the right ones.
func (h *Home) unsubscribe(ctx context.Context, call *action.Call, typed string) (any, error) {
	own, err := h.subscriptionsOf(ctx, call)
	if err != nil {
		return nil, err
	}
	id := job.ParseID(typed)
	if !slices.ContainsFunc(own, func(s subscription) bool { return s.ID == id }) {
		return nil, errors.New("id must name a subscription. " + list(own))
	}
	return fmt.Sprintf("Removed subscription %d.", id), h.jobs.DB.Write(ctx, func(tx *store.Tx) error {
		tx.OnCommit(func() { h.edits.Publish(edit{ID: id}) })
		return tx.Exec(`DELETE FROM hass_subscriptions WHERE id = $1`, id)
	})
}

func (h *Home) subscriptionsOf(ctx context.Context, call *action.Call) ([]subscription, error) {
	all, err := subscriptions(h.jobs.DB.Read(ctx))
	return slices.DeleteFunc(all, func(s subscription) bool { return s.UserID != call.User.ID || !s.Terms.Origin.ShownIn(call) }), err
}

func list(all []subscription) string {
	if len(all) == 0 {
		return "No subscriptions."
	}
	lines := []string{fmt.Sprintf("Subscriptions (%d):", len(all))}
	for _, s := range all {
		lines = append(lines, "  "+s.String())
	}
	return strings.Join(lines, "\n")
}

func (s subscription) String() string {
	t := s.Terms
	line := fmt.Sprintf("%d: %s to %s, cooldown %gs", s.ID, text.Head(strings.Join(t.Patterns, " "), 200), cmp.Or(t.To, "any state"), t.Cooldown.Seconds())
	if t.Alert {
		line += ", alert"
	}
	return strings.TrimSuffix(line+": "+text.Line(t.Prompt, 100), ": ")
}
