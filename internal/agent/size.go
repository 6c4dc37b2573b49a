package agent

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// A size is a number of tokens: a guess, and a bound that no tokeniser passes.
type size struct{ guess, most int }

func (s size) plus(t size) size { return size{s.guess + t.guess, s.most + t.most} }

func sizeOf(s string) size {
	runes := utf8.RuneCountInString(s)
	wide := min(runes, (len(s)-runes+1)/2) // about the letters of scripts that take a token each
	return size{(runes-wide+3)/4 + wide, len(s)}
}

// Tokens that a provider adds around a message or a call, and takes for an image.
const (
	usualFraming, mostFraming = 16, 64
	usualImage, largestImage  = 1600, 5000
)

func (e *Entry) measure() size {
	if e.size.most > 0 {
		return e.size
	}
	s := sizeOf(e.Note + e.Request).plus(sizeOf(cmp.Or(e.Short, e.Text)))
	s = s.plus(size{usualFraming / 2, mostFraming + len(e.Reasoning)})
	s = s.plus(size{len(e.Images) * usualImage, len(e.Images) * largestImage})
	for _, c := range e.Calls {
		s = s.plus(sizeOf(c.Args)).plus(size{usualFraming, mostFraming + len(c.Name) + len(c.ID) + len(c.Opaque)})
	}
	for _, r := range e.Results {
		s = s.plus(sizeOf(r.Text)).plus(size{usualFraming, mostFraming + len(r.CallID)})
	}
	e.size = s
	return s
}

// tokens sizes the next request, starting from the last count that its provider reported, where that still holds.
func (h *history) tokens(p *prompt, origin string) size {
	prefix := h.prefixFor(p)
	var total size
	for _, e := range slices.Backward(h.entries) {
		if e.Tokens > 0 && e.Prefix == prefix && e.Origin == origin {
			return total.plus(size{e.Tokens, e.Tokens + e.measure().most})
		}
		total = total.plus(e.measure())
	}
	if h.summary != nil {
		total = total.plus(h.summary.measure())
	}
	return total.plus(p.size)
}
