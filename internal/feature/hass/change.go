package hass

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"claw/internal/text"
)

const (
	// maxListed bounds the entities that one wake-up names.
	maxListed = 20
	// lateAfter is the age from which a report says how old a change is.
	lateAfter = time.Minute
)

// A checkpoint is what a subscription has taken in of its entities. Its JSON is a stored format.
type checkpoint struct {
	At     time.Time            `json:"at"` // of the newest change, by Home Assistant's clock
	States map[string]lastState `json:"states"`
	Gaps   []*gap               `json:"gaps,omitempty"`
}

type lastState struct {
	State string `json:"state"`
	// Known is the last state other than unavailable and unknown, which a restart of Home Assistant passes through.
	Known string `json:"known"`
}

func definite(state string) bool { return state != "" && state != "unavailable" && state != "unknown" }

// take records an entity's state, and returns the one that it replaces.
func (c *checkpoint) take(e *entity) (before lastState, seen bool) {
	if c.States == nil {
		c.States = map[string]lastState{}
	}
	before, seen = c.States[e.ID]
	now := lastState{State: e.State, Known: e.State}
	if seen && !definite(e.State) {
		now.Known = before.Known
	}
	c.States[e.ID] = now
	if e.Changed.After(c.At) {
		c.At = e.Changed
	}
	return before, seen
}

func (c checkpoint) clone() checkpoint {
	return checkpoint{c.At, maps.Clone(c.States), slices.Clone(c.Gaps)}
}

// A change sums up what one entity did.
type change struct {
	from, via string // its first state, and the one before its last
	to        *entity
	at        time.Time
	steps     int
	current   string // its state by now, if the change was found in the history
}

// after joins a change to the one before it, which may be the zero change.
func (c change) after(earlier change) change {
	if earlier.steps > 0 {
		c.from, c.steps = earlier.from, earlier.steps+c.steps
	}
	return c
}

// asksFor reports whether the terms name this very state.
func (t terms) asksFor(state string) bool { return t.To != "" && strings.EqualFold(t.To, state) }

// judge describes an entity's step to a new state, and reports whether the terms want to hear of it.
func (t terms) judge(before lastState, now *entity, at time.Time) (c change, wanted bool) {
	from := before.State
	if definite(now.State) {
		from = cmp.Or(before.Known, before.State)
	}
	c = change{from: from, via: from, to: now, at: at, steps: 1}
	switch {
	case from == now.State || from == "":
		return c, false
	case t.To != "":
		return c, t.asksFor(now.State)
	}
	stillStarting := from == "unavailable" // it has never had a state
	return c, definite(now.State) && !stillStarting
}

func describe(changes map[string]change) string {
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(changes))[:min(len(changes), maxListed)] {
		lines = append(lines, changes[id].String())
	}
	if len(changes) > maxListed {
		lines = append(lines, fmt.Sprintf("%d more entities changed", len(changes)-maxListed))
	}
	return text.Clean(strings.Join(lines, "\n"))
}

func (c change) String() string {
	line := fmt.Sprintf("%s changed from %s to %s", c.to.title(), text.Line(c.from, 100), c.to.reading())
	if c.steps > 1 {
		line += fmt.Sprintf(", in %d steps, the last from %s", c.steps, text.Line(c.via, 100))
	}
	if time.Since(c.at) > lateAfter {
		line += ", " + humanize.Time(c.at)
	}
	if c.current != "" && c.current != c.to.State {
		line += ", and is " + text.Line(c.current, 100) + " by now"
	}
	return line
}
