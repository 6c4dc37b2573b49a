package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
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

// The kinds of rule, as the API names them.
const (
	byCron     = "cron"
	byInterval = "interval"
	once       = "once"
)

func kindOf(when string) string {
	word, _, _ := strings.Cut(strings.ToLower(when), " ")
	isDate := len(word) > 4 && word[4] == '-' && !strings.ContainsAny(word, ",/*")
	switch {
	case word == "every" || word == "@every":
		return byInterval
	case word == "in" || isDate:
		return once
	}
	return byCron
}

// parseRule reads a cron line, "every 10m", "in 20m", or a time, which is in now's zone unless it has an offset.
func parseRule(when string, now time.Time) (r rule, err error) {
	r.text = strings.Join(strings.Fields(when), " ")
	word, rest, _ := strings.Cut(strings.ToLower(r.text), " ")
	switch kind := kindOf(r.text); {
	case r.text == "":
		err = errors.New(`when is required: a cron line, "every 10m", "in 20m" or a time such as 2030-01-31T09:00`)
	case kind == byCron:
		r.cron, err = parseCron(r.text)
	case kind == byInterval:
		r.every, err = parseSpan(rest)
	case word == "in":
		var wait time.Duration
		wait, err = parseSpan(rest)
		r.once = now.Add(wait).Truncate(time.Millisecond)
		r.text = r.once.Format(time.RFC3339Nano)
	default:
		r.once, err = parseTime(r.text, now.Location())
	}
	return r, err
}

// parseSpan reads "10m", "1d12h", "1.5 hours", "an hour and 30 minutes" or "week".
func parseSpan(typed string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 10 * 366 * 24 * time.Hour
	units := map[string]time.Duration{}
	for size, names := range map[time.Duration]string{
		time.Second: "s sec secs second seconds", time.Minute: "m min mins minute minutes", time.Hour: "h hr hrs hour hours",
		day: "d day days", 7 * day: "w week weeks",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = size
		}
	}
	part := regexp.MustCompile(`^(?:an? |([0-9]*\.?[0-9]+) ?)?([a-z]+),?(?: and)? ?`)
	total, rest := 0.0, typed
	for m := part.FindStringSubmatch(rest); m != nil && units[m[2]] > 0; m = part.FindStringSubmatch(rest) {
		count, _ := strconv.ParseFloat(cmp.Or(m[1], "1"), 64) // too large a one is infinite
		total, rest = total+count*float64(units[m[2]]), rest[len(m[0]):]
	}
	if rest != "" || total < float64(time.Second) || total > float64(longest) {
		return 0, fmt.Errorf("%.40q is not a length of time from a second to ten years, such as 10m, 2h or 3 days; for a time of day or a month use a cron line or a date", typed)
	}
	return time.Duration(total).Round(time.Millisecond), nil
}

func parseTime(typed string, zone *time.Location) (time.Time, error) {
	iso := strings.NewReplacer(" UTC", "Z", " +", "+", " -", "-", " ", "T").Replace(strings.ToUpper(typed))
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(layout+offset, iso); err == nil {
				return at, nil
			}
		}
		if wall, err := time.Parse(layout, iso); err == nil {
			return firstShowing(wall, zone), nil
		} else if strings.HasSuffix(err.Error(), "out of range") {
			return time.Time{}, fmt.Errorf("there is no such time: %w", err)
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time such as 2030-01-31T09:00 or 2030-01-31T09:00:00+01:00", typed)
}

func parseCron(line string) (*cron.SpecSchedule, error) {
	if strings.Contains(line, "=") {
		return nil, errors.New("a cron line names no time zone: schedules follow /timezone")
	}
	// DowOrDom is how cron has always read "1 * MON": the first of the month, and Mondays.
	parsed, err := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.Extended).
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

// first returns a new schedule's first firing, in now's zone. It may be past, or zero for a day that never comes.
func (r rule) first(now time.Time) time.Time {
	return cmp.Or(r.once, r.next(now, now)).In(now.Location())
}

// next returns the firing that follows slot's after now, in now's zone, or the zero time. An interval keeps in step with slot.
func (r rule) next(slot, now time.Time) time.Time {
	switch {
	case r.every > 0:
		return slot.Add((max(now.Sub(slot), 0)/r.every + 1) * r.every).In(now.Location())
	case r.cron != nil:
		return r.nextOfCron(now)
	}
	return time.Time{}
}

// nextOfCron runs the line on a wall clock that is never changed, and then finds when the zone's clocks show that.
// So a time that daylight saving repeats fires once, and one that it skips fires when the gap ends.
// A line for every hour also keeps firing through the repeated hour.
func (r rule) nextOfCron(now time.Time) time.Time {
	wall, next := wallClock(now), time.Time{}
	for !next.After(now) {
		wall = r.cron.Next(wall)
		if wall.IsZero() {
			return wall
		}
		next = firstShowing(wall, now.Location())
	}
	const allHours = 1<<24 - 1
	everyHour := r.cron.Hour&allHours == allHours
	clocksGoBack := offset(now.Add(-3*time.Hour)) > offset(next)
	if !everyHour || !clocksGoBack {
		return next
	}
	for at := now.Truncate(time.Minute).Add(time.Minute); at.Before(next); at = at.Add(time.Minute) {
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
