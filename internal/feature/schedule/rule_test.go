package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

// zones have changes of an hour and of half an hour, at night and at midnight, in both hemispheres, and none.
func zones() []string {
	return []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"}
}

func at(t rapid.TB, zone, wall string) time.Time {
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := time.ParseInLocation("2006-01-02 15:04", wall, location)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestFiringsFollowTheUsersWallClock(t *testing.T) {
	for _, c := range []struct{ name, zone, when, from, want string }{
		{"nine stays nine after the change", "Europe/Berlin", "0 9 * * 1-5", "2026-10-23 09:00", "Mon 2026-10-26 09:00 CET"},
		{"a repeated time fires once", "America/New_York", "30 1 * * *", "2026-10-31 12:00", "Sun 2026-11-01 01:30 EDT, Mon 2026-11-02 01:30 EST"},
		{"a skipped time is not lost", "America/New_York", "30 2 * * *", "2026-03-07 12:00", "Sun 2026-03-08 03:00 EDT, Mon 2026-03-09 02:30 EDT"},
		{"hourly goes on through the repeated hour", "America/New_York", "@hourly", "2026-11-01 00:30", "Sun 2026-11-01 01:00 EDT, Sun 2026-11-01 01:00 EST, Sun 2026-11-01 02:00 EST"},
		{"day or weekday", "UTC", "0 0 1 * mon", "2026-06-28 12:00", "Mon 2026-06-29 00:00 UTC, Wed 2026-07-01 00:00 UTC"},
		{"seven is Sunday", "UTC", "0 8 * * 7", "2026-06-25 12:00", "Sun 2026-06-28 08:00 UTC"},
		{"leap day", "UTC", "0 0 29 2 *", "2096-03-01 00:00", "Fri 2104-02-29 00:00 UTC"},
		{"interval", "UTC", " Every  90 Minutes", "2026-01-01 00:00", "Thu 2026-01-01 01:30 UTC, Thu 2026-01-01 03:00 UTC"},
		{"days", "UTC", "every 2d", "2026-01-01 00:00", "Sat 2026-01-03 00:00 UTC"},
		{"delay", "UTC", "in 1h30m", "2026-01-01 00:00", "Thu 2026-01-01 01:30 UTC"},
		{"time without an offset", "Asia/Tokyo", "2026-05-01 09:00", "2026-01-01 00:00", "Fri 2026-05-01 09:00 JST"},
		{"last day", "UTC", "0 9 L * *", "2026-02-01 00:00", "Sat 2026-02-28 09:00 UTC, Tue 2026-03-31 09:00 UTC"},
		{"first Monday", "UTC", "0 9 * * MON#1", "2026-01-06 00:00", "Mon 2026-02-02 09:00 UTC, Mon 2026-03-02 09:00 UTC"},
		{"time with one", "Asia/Tokyo", "2026-05-01T09:00:00Z", "2026-01-01 00:00", "Fri 2026-05-01 18:00 JST"},
	} {
		t.Run(c.name, func(t *testing.T) {
			now := at(t, c.zone, c.from)
			typed, err := parseRule(c.when, now)
			if err != nil {
				t.Fatal(err)
			}
			stored := schedule{when: typed.text}.rule(now)
			for want := range strings.SplitSeq(c.want, ", ") {
				if now = stored.first(now); spelled(now) != want {
					t.Fatalf("got %s, want %s", spelled(now), want)
				}
			}
		})
	}
}

func TestTimesAreReadAsPeopleAndModelsWriteThem(t *testing.T) {
	now := at(t, "Asia/Tokyo", "2026-01-01 00:00")
	for want, spellings := range map[string]string{
		"Thu 2026-01-01 01:30 JST": "in 90 mins|in 1.5 hours|in 1 hour 30 minutes|In 1 hr and 30 min|in 1h 30m|every 1 hour, 30 minutes",
		"Thu 2026-01-01 01:00 JST": "in an hour|every hour|@every 1h0m0s|in 3600 secs",
		"Fri 2026-01-02 12:00 JST": "in 1d12h|in 36 hrs",
		"Fri 2026-05-01 09:00 JST": "2026-05-01 9:00|2026-05-01t09:00:00.000|2026-05-01T02:00:00+0200|2026-05-01 02:00 +02:00|2026-05-01 00:00 UTC|2026-05-01T02:00+02",
		"":                         "in 1 5m|in 1h30|in 1,5h|in 2 months|every 500ms|in -5m|every day at 9am|tomorrow|2026-05-01|2026-05-01 09:00 PM|2026-05-01 09:00 CST|0 0 9 * * *",
	} {
		for when := range strings.SplitSeq(spellings, "|") {
			got := ""
			if r, err := parseRule(when, now); err == nil {
				got = spelled(r.first(now))
			}
			if got != want {
				t.Errorf("%q: got %q, want %q", when, got, want)
			}
		}
	}
}

// slots is the reference: it watches a zone's clock minute by minute, and fires as a person with a
// list of times would. An hour of -1 is every hour.
func slots(from, to time.Time, hour, minute int) (all []time.Time) {
	latest := wallClock(from)
	for t := from.Add(time.Minute); !t.After(to); t = t.Add(time.Minute) {
		shown := wallClock(t)
		fires := hour < 0 && shown.Minute() == minute
		for latest.Before(shown) {
			latest = latest.Add(time.Minute)
			fires = fires || latest.Minute() == minute && (hour < 0 || latest.Hour() == hour)
		}
		if fires {
			all = append(all, t)
		}
	}
	return all
}

func cronLine(hour, minute int) string {
	return strings.Replace(fmt.Sprintf("%d %d * * *", minute, hour), "-1", "*", 1)
}

func TestCronAgreesWithAWatchedClockAroundEveryChange(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		day := at(t, rapid.SampledFrom(zones()[:4]).Draw(t, "zone"), "2026-01-01 00:00").AddDate(0, rapid.IntRange(0, 60).Draw(t, "month"), 0)
		_, change := day.ZoneBounds()
		from, to := change.Add(-26*time.Hour), change.Add(26*time.Hour)
		hour, minute := rapid.SampledFrom([]int{-1, -1, 0, 1, 2, 3, 23}).Draw(t, "hour"), rapid.IntRange(0, 59).Draw(t, "minute")
		r, err := parseRule(cronLine(hour, minute), from)
		if err != nil {
			t.Fatal(err)
		}
		want := slots(from, to.Add(26*time.Hour), hour, minute)
		for now := from; now.Before(to); now = now.Add(7*time.Minute + time.Second) {
			if got, i := r.next(now, now), slices.IndexFunc(want, now.Before); !got.Equal(want[i]) {
				t.Fatalf("after %v: got %v, want %v", now, got, want[i])
			}
		}
	})
}

func TestAnyTextIsRefusedOrFiresInTheFuture(t *testing.T) {
	now := at(t, "Europe/Berlin", "2026-01-01 00:00")
	proptest.Check(t, func(t *rapid.T) {
		when := rapid.OneOf(rapid.String(), rapid.StringMatching(`(every|in|@every) -?[0-9]{0,22} ?(s|m|h|d|weeks)`),
			rapid.StringMatching(`([0-9*?LW#/,-]{1,3} ){4}[0-9*]`)).Draw(t, "when")
		if r, err := parseRule(when, now); err == nil {
			if next := r.next(now, now); !next.IsZero() && !next.After(now) {
				t.Fatalf("next is %v", next)
			}
		}
	})
}
