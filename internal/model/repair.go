package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// What Repair writes where the log has a gap.
const (
	goOn      = "(continue)"
	noResult  = "The call was interrupted, and its result is unknown."
	noOutput  = "(no output)"
	unseen    = "[An image is left out here: this model cannot see it.]"
	maxID     = 40 // chat completions' limit, the lowest
	maxName   = 64
	maxImages = 20 // Anthropic lowers its limit on their size past this many
	// maxImageBytes keeps a request, in base64, below Gemini's 20 MB.
	maxImageBytes = 12 << 20
	tooOld        = "[An older image is left out here.]"
)

// Repair turns any log, cut anywhere, into a conversation that every API
// accepts from the given origin:
//
//   - it neither starts nor ends with an Assistant message, and has no two in a row;
//   - a message with calls is followed by one ToolRole message with their results, in order;
//   - no result lacks its call, and nothing is empty;
//   - call ids are unique, and they and the names are valid everywhere;
//   - only origin's own reasoning remains, and only the images that it can take.
//
// It changes nothing in the log, and a log that grows by whole steps yields a
// conversation that only grows at its end, until old images have to go.
func Repair(log []*Message, origin string, vision bool) []*Message {
	r := repair{out: make([]*Message, 0, len(log)+1), origin: origin, ids: make(map[string]bool, countCalls(log))}
	for i, m := range log {
		switch {
		case m.Role == User && (!blank(m.Text) || len(m.Images) > 0):
			r.out = append(r.out, tidy(m))
		case m.Role == Assistant && (!blank(m.Text) || len(m.Calls) > 0):
			r.giveTurn()
			r.step(m, log[i+1:])
		}
	}
	r.giveTurn()
	r.limitImages(vision)
	return r.out
}

func countCalls(log []*Message) (n int) {
	for _, m := range log {
		n += len(m.Calls)
	}
	return n
}

type repair struct {
	out    []*Message
	origin string
	ids    map[string]bool
}

// giveTurn makes it the assistant's turn.
func (r *repair) giveTurn() {
	if len(r.out) == 0 || r.out[len(r.out)-1].Role == Assistant {
		r.out = append(r.out, &Message{Role: User, Text: goOn})
	}
}

// step adds an Assistant message, and the results that the rest of the log has for it.
func (r *repair) step(m *Message, rest []*Message) {
	said := tidy(m)
	signed := len(m.Reasoning) > 0 || slices.ContainsFunc(m.Calls, func(c Call) bool { return len(c.Opaque) > 0 })
	if signed && (m.Origin != r.origin || slices.ContainsFunc(m.Calls, misnamed)) { // a new name would void a signature
		said = said.WithoutReasoning().from(m)
	}
	if len(m.Calls) == 0 {
		r.out = append(r.out, said)
		return
	}
	answer := gather(m.Calls, rest)
	for i, call := range m.Calls {
		id, name := r.claim(call.ID), call.Name
		if misnamed(call) {
			name = "unknown_tool"
		}
		if id != call.ID || name != call.Name {
			if &said.Calls[0] == &m.Calls[0] { // still the log's own
				said = said.Clone().from(m)
				said.Calls = slices.Clone(m.Calls)
			}
			said.Calls[i].ID, said.Calls[i].Name = id, name
		}
		answer.Results[i].CallID, answer.Results[i].Name = id, name
	}
	r.out = append(r.out, said, answer)
}

// gather finds the result of each call, looking as far as the next Assistant message.
func gather(calls []Call, rest []*Message) *Message {
	answer := &Message{Role: ToolRole, Results: make([]Result, len(calls))}
	for _, m := range rest {
		if m.Role == Assistant {
			break
		}
		if m.Role != ToolRole {
			continue
		}
		answer.source = cmp.Or(answer.source, m)
		answer.Images = append(answer.Images, m.Images...)
		for _, result := range m.Results {
			if blank(result.Text) {
				result.Text = noOutput
			}
			for i, call := range calls {
				if call.ID == result.CallID && answer.Results[i].Text == "" {
					answer.Results[i] = result
					break
				}
			}
		}
	}
	for i, result := range answer.Results {
		if result.Text == "" {
			answer.Results[i] = Result{Text: noResult, Failed: true}
		}
	}
	return answer
}

// claim returns id if it is valid and free, and else one that is.
func (r *repair) claim(id string) string {
	for n := len(r.ids); !isIdentifier(id, maxID) || r.ids[id]; n++ {
		id = "call_r" + strconv.Itoa(n)
	}
	r.ids[id] = true
	return id
}

// limitImages keeps the newest images that fit, and leaves a note for the others.
func (r *repair) limitImages(vision bool) {
	count, size, note := 0, 0, tooOld
	if !vision {
		count, note = maxImages, unseen
	}
	for i, m := range slices.Backward(r.out) {
		drop := 0
		for _, image := range slices.Backward(m.Images) {
			count, size = count+1, size+len(image.Data)
			if count > maxImages || size > maxImageBytes {
				drop++
			}
		}
		if drop == 0 {
			continue
		}
		m = m.Clone().from(m)
		text := &m.Text
		if m.Role == ToolRole {
			text = &m.Results[len(m.Results)-1].Text // gather's own slice
		}
		m.Images, *text = m.Images[drop:], strings.TrimSpace(*text+"\n"+note)
		r.out[i] = m
	}
}

// tidy drops text that is only white space, and what does not belong to the role.
func tidy(m *Message) *Message {
	onlySpaces := m.Text != "" && blank(m.Text)
	misplaced := len(m.Results)
	if m.Role == User {
		misplaced += len(m.Calls) + len(m.Reasoning)
	} else {
		misplaced += len(m.Images)
	}
	if !onlySpaces && misplaced == 0 {
		return m
	}
	m = m.Clone().from(m)
	m.Results = nil
	if onlySpaces {
		m.Text = ""
	}
	if m.Role == User {
		m.Calls, m.Reasoning = nil, nil
	} else {
		m.Images = nil
	}
	return m
}

// from marks m as a repaired copy of source.
func (m *Message) from(source *Message) *Message {
	m.source = cmp.Or(source.source, source)
	return m
}

func misnamed(c Call) bool { return !isIdentifier(c.Name, maxName) || !letter(c.Name[0]) }

func blank(s string) bool { return strings.TrimSpace(s) == "" }

func letter(c byte) bool { return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') }

// isIdentifier reports whether s is 1 to limit letters, digits, dashes and underscores.
func isIdentifier(s string, limit int) bool {
	for _, c := range []byte(s) {
		if !letter(c) && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return s != "" && len(s) <= limit
}
