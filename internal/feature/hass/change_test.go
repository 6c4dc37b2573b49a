package hass

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func TestTheHistoryOfAnOutageTellsWhatWouldHaveBeenHeardLive(t *testing.T) {
	state := rapid.SampledFrom([]string{"on", "off", "unavailable", "unknown"})
	proptest.Check(t, func(t *rapid.T) {
		s := subscription{Terms: terms{Patterns: []string{"a.*"}, To: rapid.SampledFrom([]string{"", "on", "unavailable"}).Draw(t, "to")}}
		now := &entity{ID: "a.b", State: state.Draw(t, "first")}
		s.Seen.take(now)
		h, live := new(Home), &watch{subscription: s}
		missed := gap{Before: s.Seen.clone()}
		var past []pastState
		for _, next := range rapid.SliceOf(state).Draw(t, "states") {
			now, past = &entity{ID: "a.b", State: next}, append(past, pastState{State: next})
			h.observe(live, now, time.Now())
		}
		unrecorded := rapid.IntRange(0, min(1, len(past))).Draw(t, "unrecorded")
		heard, found := live.changes["a.b"], missed.replay(s.Terms, now, past[:len(past)-unrecorded])
		if found.steps != heard.steps || found.from != heard.from || found.via != heard.via {
			t.Fatalf("found %+v, heard %+v", found, heard)
		}
	})
}
