package telegram

import (
	"maps"
	"slices"
	"strings"
	"time"

	"claw/internal/markup"
)

const (
	// gatherQuiet is how long the next piece of a message is waited for. Nothing marks the last one.
	gatherQuiet = time.Second
	// splitLength is the length from which a text may be a piece of a longer one.
	// Telegram's apps cut at a line or word some way before the limit.
	splitLength = 3000
	// splitSeconds is the most by which the dates of two such pieces differ.
	splitSeconds = 2
)

// A bundle is the updates that make one message: usually one, else an album or a text that the sender's app cut up.
type bundle []update

func (b bundle) last() update { return b[len(b)-1] }

// A backlog tracks the updates that Telegram still offers. An incomplete
// message stays unconfirmed, so that a crash loses no piece of it, and all
// later updates stay with it, though they are handed in at once.
type backlog struct {
	offset   int64
	accepted map[int64]bool      // but not confirmed
	seen     map[int64]time.Time // when a piece that may have a sequel first came
	// stuck has messages handed in singly, from a failure until none is left. A batch
	// can fail after some of its commands have run, which each try would run again.
	stuck bool
}

func newBacklog() backlog {
	return backlog{accepted: map[int64]bool{}, seen: map[int64]time.Time{}}
}

// gather returns the messages that are new and complete, and whether others are not complete yet.
func (l *backlog) gather(updates []update, now time.Time) (complete []bundle, waiting bool) {
	bundles, open := l.bundle(updates)
	full := len(updates) >= maxBatch // so the next piece may be there, and out of sight
	for _, i := range open {
		recent := now.Sub(l.firstSeen(bundles[i].last(), now)) < gatherQuiet
		// Behind a full batch nothing more can be seen until its first update is confirmed.
		blocks := full && bundles[i][0].ID == updates[0].ID
		if (recent || full) && !blocks {
			bundles[i], waiting = nil, true
		}
	}
	return slices.DeleteFunc(bundles, func(b bundle) bool { return b == nil }), waiting
}

type speaker struct {
	place
	user int64
}

// bundle groups the updates that are new. open holds the index of each bundle that its speaker may add to.
func (l *backlog) bundle(updates []update) (bundles []bundle, open map[speaker]int) {
	open = map[speaker]int{}
	for _, u := range updates {
		if l.accepted[u.ID] {
			continue
		}
		m := u.Message
		if m == nil {
			bundles = append(bundles, bundle{u})
			continue
		}
		who := speaker{m.place(), m.From.ID}
		i, ok := open[who]
		if !ok || !m.continues(bundles[i].last().Message) {
			i, bundles = len(bundles), append(bundles, nil)
		}
		bundles[i] = append(bundles[i], u)
		if m.Album != "" || m.mayBeCut() {
			open[who] = i
		} else {
			delete(open, who)
		}
	}
	return bundles, open
}

func (l *backlog) firstSeen(u update, now time.Time) time.Time {
	if _, ok := l.seen[u.ID]; !ok {
		l.seen[u.ID] = now
	}
	return l.seen[u.ID]
}

// settle moves the offset up to the first update that has not been accepted.
func (l *backlog) settle(updates []update, accepted []bundle) {
	for _, b := range accepted {
		for _, u := range b {
			l.accepted[u.ID] = true
		}
	}
	l.stuck = l.stuck && len(updates) > len(accepted)
	l.offset = 0 // with nothing to confirm there is none: after a quiet week the ids start anywhere
	for _, u := range updates {
		if !l.accepted[u.ID] {
			l.offset = u.ID
			break
		}
		l.offset = u.ID + 1
		delete(l.accepted, u.ID)
	}
	maps.DeleteFunc(l.seen, func(id int64, _ time.Time) bool { return id < l.offset })
}

func (m *message) mayBeCut() bool {
	return len(m.Text) >= splitLength && m.Forwarded == nil && markup.Length(m.Text) >= splitLength
}

func (m *message) continues(before *message) bool {
	if before.Album != "" {
		return m.Album == before.Album
	}
	isCommand := strings.HasPrefix(m.Text, "/") && !strings.Contains(m.Text, "\n")
	return m.Text != "" && !isCommand && m.Forwarded == nil && m.Date-before.Date <= splitSeconds
}
