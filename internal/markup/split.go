package markup

import (
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Length counts UTF-16 units, which is how chat services measure text.
func Length(text string) int {
	n := 0
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

func (p Part) length() int { return max(Length(p.Text), Length(p.Plain)) }

func (s Style) split(p page, limit int) []Part {
	var parts []Part
	for at := 0; at < len(p.text); {
		part, size, gap := s.fit(p, at, limit)
		if strings.TrimSpace(p.text[at:at+size]) != "" {
			parts = append(parts, part)
		}
		at += size + gap
		p.dropSpansBefore(at)
	}
	return parts
}

// fit marks up as much of the page from a place on as fits in a message. Size and gap are as from cut.
// How much room the markup takes shows only once it is written, so it tries less until that fits.
func (s Style) fit(p page, at, limit int) (part Part, size, gap int) {
	for room := limit; ; {
		size, gap = cut(p.text[at:], room)
		if end := s.reach(p, at, at+size, limit); end < at+size {
			room = Length(p.text[at:end])
			continue
		}
		piece := p.slice(at, at+size)
		part = Part{s.mark(piece), Plain().mark(piece)}
		length := part.length()
		if length <= limit || room <= 1 {
			return part, size, gap
		}
		room = min(room*7/8, room*limit/length)
	}
}

// reach is how far a stretch of the page goes before it has too many spans, or their arguments alone fill a message.
func (s Style) reach(p page, start, end, limit int) int {
	for i, next := range p.spans {
		if next.start >= end {
			break
		}
		limit -= Length(next.argument)
		tooMany := s.MaxSpans > 0 && i >= s.MaxSpans
		if next.start > start && (limit < 0 || tooMany) {
			return next.start
		}
	}
	return end
}

// cut finds the best place to end a piece of at most room units, and at least
// one character. It returns the bytes before it, and those of the white space at it.
func cut(text string, room int) (size, gap int) {
	for size < len(text) {
		r, width := utf8.DecodeRuneInString(text[size:])
		room -= utf16.RuneLen(r)
		if room < 0 && size > 0 {
			break
		}
		size += width
	}
	if size == len(text) {
		return size, 0
	}
	half := size / 2
	for _, separator := range []string{"\n\n", "\n", " "} {
		if i := strings.LastIndex(text[half:min(size+len(separator), len(text))], separator); i >= 0 {
			return half + i, len(separator)
		}
	}
	for end := size; end >= max(half, 1); {
		before, width := utf8.DecodeLastRuneInString(text[:end])
		if after, _ := utf8.DecodeRuneInString(text[end:]); !joined(before, after) {
			return end, 0
		}
		end -= width
	}
	return size, 0
}

// joined reports whether two runes are drawn as one, like a letter and its accent or the parts of an emoji.
func joined(before, after rune) bool {
	const joiner = '\u200d'
	return before == joiner || after == joiner || unicode.In(after, unicode.M, unicode.Sk)
}

// slice is a stretch of the page, with its spans clipped to it.
func (p page) slice(start, end int) page {
	piece := page{text: p.text[start:end]}
	for _, s := range p.spans {
		if s.start >= end {
			break
		}
		s.start, s.end = max(s.start, start)-start, min(s.end, end)-start
		piece.spans = append(piece.spans, s)
	}
	return piece
}

// dropSpansBefore forgets the spans that are over, without touching those that have not begun.
func (p *page) dropSpansBefore(at int) {
	begun := 0
	for begun < len(p.spans) && p.spans[begun].start < at {
		begun++
	}
	first := begun
	for i := begun - 1; i >= 0; i-- {
		if p.spans[i].end > at {
			first--
			p.spans[first] = p.spans[i]
		}
	}
	p.spans = p.spans[first:]
}
