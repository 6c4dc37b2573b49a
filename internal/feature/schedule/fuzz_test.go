package schedule

import (
	"testing"
	"time"
)

func FuzzRule(f *testing.F) {
	for _, when := range []string{"0 9 * * 1-5", "30 2 29 feb *", "@daily", "every 1h 30m", "in 2 days", "2030-01-31T09:00"} {
		f.Add(when)
	}
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		f.Fatal(err)
	}
	now := time.Date(2027, 3, 14, 1, 0, 0, 0, zone)
	f.Fuzz(func(t *testing.T, when string) {
		r, err := parseRule(when, now)
		if err != nil {
			return
		}
		first := r.first(now)
		if stored, err := parseRule(r.text, now); err != nil || !stored.first(now).Equal(first) {
			t.Fatalf("%q is stored as %q, which reads differently: %v", when, r.text, err)
		}
		if next := r.next(first, first); first.After(now) && !next.IsZero() && !next.After(first) {
			t.Fatalf("%q fires at %v and then at %v", when, first, next)
		}
	})
}
