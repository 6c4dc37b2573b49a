package schedule

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/netresearch/go-cron"
)

// A rule says when a schedule fires. Exactly one of its last three fields is set.
type rule struct {
	text  string // as it is stored
	once  time.Time
	every time.Duration
	cron  *cron.SpecSchedule
}

func (r rule) kind() string {
	switch {
	case r.cron != nil:
		return "cron"
	case r.every > 0:
		return "interval"
	}
	return "once"
}

// parseRule reads a cron line, "every 10m", "in 20m", or a time, which is in now's zone unless it has an offset.
func parseRule(when string, now time.Time) (rule, error) {
	r := rule{text: strings.Join(strings.Fields(when), " ")}
	word, rest, _ := strings.Cut(strings.ToLower(r.text), " ")
	var err error
	switch {
	case r.text == "":
		err = errors.New(`when is required: a cron line, "every 10m", "in 20m" or a time such as 2030-01-31T09:00`)
	case word == "every" || word == "@every":
		r.every, err = parseSpan(rest)
	case word == "in":
		var wait time.Duration
		wait, err = parseSpan(rest)
		r.once = now.Add(wait).Truncate(time.Millisecond)
	case len(word) > 4 && word[4] == '-' && !strings.ContainsAny(word, ",/*"):
		r.once, err = parseTime(r.text, now.Location())
	default:
		r.cron, err = parseCron(r.text)
	}
	if !r.once.IsZero() {
		r.text = r.once.Format(time.RFC3339Nano)
	}
	return r, err
}

// parseSpan reads "10m", "1h30m", "2 days" or "hour".
func parseSpan(typed string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 10 * 366 * 24 * time.Hour
	span, err := time.ParseDuration(strings.ReplaceAll(typed, " ", ""))
	if err != nil {
		unit := strings.TrimLeft(typed, "0123456789 ")
		count := 1
		if number := strings.TrimSpace(strings.TrimSuffix(typed, unit)); number != "" {
			count, _ = strconv.Atoi(number) // 0 is refused below
		}
		size := map[string]time.Duration{
			"sec": time.Second, "second": time.Second, "min": time.Minute, "minute": time.Minute, "hour": time.Hour,
			"d": day, "day": day, "w": 7 * day, "week": 7 * day,
		}[strings.TrimSuffix(unit, "s")]
		if size > 0 && count <= int(longest/size) {
			span = time.Duration(count) * size
		}
	}
	if span < time.Second || span > longest {
		return 0, fmt.Errorf("%.40q is not a length of time from a second to ten years, such as 10m, 2h or 3 days; for a time of day use a cron line", typed)
	}
	return span.Truncate(time.Millisecond), nil
}

func parseTime(typed string, zone *time.Location) (time.Time, error) {
	var cause error
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		iso := strings.ToUpper(strings.Replace(typed, " ", "T", 1))
		if at, err := time.Parse(layout+"Z07:00", iso); err == nil {
			return at, nil
		}
		wall, err := time.Parse(layout, iso)
		if err == nil {
			return firstShowing(wall, zone), nil
		} else if strings.HasSuffix(err.Error(), "out of range") {
			cause = err
		}
	}
	if cause != nil {
		return time.Time{}, fmt.Errorf("there is no such time: %w", cause)
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time such as 2030-01-31T09:00 or 2030-01-31T09:00:00+01:00", typed)
}

func parseCron(line string) (*cron.SpecSchedule, error) {
	if strings.Contains(line, "=") {
		return nil, errors.New("a cron line names no time zone: schedules follow /timezone")
	}
	// DowOrDom is how cron has always read "1 * MON": the first of the month, and Mondays.
	parsed, err := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).
		WithMaxSearchYears(9). // 29 February can be eight years away
		Parse(line)
	if err != nil {
		return nil, fmt.Errorf(`%.60q is not a cron line (minute hour day month weekday), "every 10m" or a time: %w`, line, err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%.60q never comes", line)
	}
	spec.Location = time.UTC
	return spec, nil
}

// next returns the first firing after now, in now's zone, or the zero time. An interval keeps in step with slot.
func (r rule) next(slot, now time.Time) time.Time {
	switch {
	case r.every > 0:
		return slot.Add((max(now.Sub(slot), 0)/r.every + 1) * r.every).In(now.Location())
	case r.cron != nil:
		return r.nextOfCron(now)
	case r.once.After(now):
		return r.once.In(now.Location())
	}
	return time.Time{}
}

// nextOfCron runs the line on a wall clock that is never changed, and then finds when the zone's clocks show that.
// So a time that daylight saving repeats fires once, and one that it skips fires when the gap ends.
// A line for every hour also keeps firing through the repeated hour.
func (r rule) nextOfCron(now time.Time) time.Time {
	zone, next := now.Location(), time.Time{}
	for wall := wallClock(now); !next.After(now); next = firstShowing(wall, zone) {
		if wall = r.cron.Next(wall); wall.IsZero() {
			return wall
		}
	}
	const hours = 1<<24 - 1
	if bits.OnesCount64(r.cron.Hour&hours) < 24 {
		return next
	}
	for at := now.Truncate(time.Minute).Add(time.Minute); at.Before(next) && offset(now.Add(-3*time.Hour)) > offset(next); at = at.Add(time.Minute) {
		if wall := wallClock(at); r.cron.Next(wall.Add(-time.Second)).Equal(wall) {
			return at
		}
	}
	return next
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// wallClock is what t's zone shows at t, as a time in UTC.
func wallClock(t time.Time) time.Time { return t.UTC().Add(offset(t)) }

// firstShowing is when a zone's clocks first show a wall time, or jump over it.
func firstShowing(wall time.Time, zone *time.Location) (at time.Time) {
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		if at = wall.Add(-offset(wall.Add(near).In(zone))).In(zone); wallClock(at).Equal(wall) {
			return at
		}
	}
	_, jump := at.ZoneBounds()
	return jump
}
