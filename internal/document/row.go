package document

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/bidi"
	"golang.org/x/text/unicode/norm"
)

// maxRow bounds the glyphs that are put in order together. It is far more than fit on a line.
const maxRow = 4096

// Kinds of glyph, as letters so that patterns can find runs of them.
const (
	rightward = 'L'
	leftward  = 'R' // Arabic and Hebrew
	digit     = 'N'
	separator = 's' // as within a number
	sign      = 't' // as after a number
	mark      = 'm' // over or under a letter
	opening   = '('
	closing   = ')'
	neutral   = '.'
)

// pattern is compiled at its first use, which most starts of the program never reach.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompilePOSIX(expression) })
}

var (
	rightwardRun = pattern(`N*L([^R]*([LN]|\([^R()]*\)))?|t?N+(sN+)*t?`)
	leftwardRun  = pattern(`R([^L]*R)?`)
)

// A glyph is some letters and their place along a line, in units of the page.
type glyph struct {
	letters           string
	kind              byte
	afterGap          bool
	left, right, size float64
}

func newGlyph(letters string) glyph {
	first, _ := utf8.DecodeRuneInString(letters)
	properties, _ := bidi.LookupRune(first)
	if properties.IsOpeningBracket() {
		return glyph{letters: letters, kind: opening}
	} else if properties.IsBracket() {
		return glyph{letters: letters, kind: closing}
	}
	switch properties.Class() {
	case bidi.L:
		return glyph{letters: letters, kind: rightward}
	case bidi.R, bidi.AL: // an Arabic letter's shapes become the letter
		return glyph{letters: norm.NFKC.String(letters), kind: leftward}
	case bidi.EN, bidi.AN:
		return glyph{letters: letters, kind: digit}
	case bidi.CS, bidi.ES:
		return glyph{letters: letters, kind: separator}
	case bidi.ET:
		return glyph{letters: letters, kind: sign}
	case bidi.NSM:
		return glyph{letters: letters, kind: mark}
	default:
		return glyph{letters: letters, kind: neutral}
	}
}

// A row is a line's glyphs as they are drawn, which for Arabic and Hebrew is seldom how they are read.
type row []glyph

func (r row) writeTo(out *strings.Builder) {
	if slices.ContainsFunc(r, func(g glyph) bool { return g.kind == leftward }) {
		r = r.withMarks().asSeen()
		r.putAsRead()
	}
	for _, g := range r {
		if g.afterGap && !strings.HasSuffix(out.String(), " ") && !strings.HasPrefix(g.letters, " ") {
			out.WriteByte(' ')
		}
		out.WriteString(g.letters)
	}
}

// withMarks joins each mark to the letter that is drawn after it.
func (r row) withMarks() (joined row) {
	start := 0
	for i, g := range r {
		if g.kind == mark && i+1 < len(r) {
			continue
		}
		var letters strings.Builder
		for _, part := range slices.Backward(r[start : i+1]) {
			letters.WriteString(part.letters)
		}
		g.letters, start = letters.String(), i+1
		joined = append(joined, g)
	}
	return joined
}

// asSeen sorts the glyphs from left to right, with each gap as a space.
func (r row) asSeen() (seen row) {
	slices.SortStableFunc(r, func(a, b glyph) int { return cmp.Compare(a.left, b.left) })
	reach := r[0].right
	for i, g := range r {
		if i > 0 && g.shadows(r[i-1]) {
			continue
		}
		if i > 0 && g.left-reach > g.size*wordGap && g.letters != " " && r[i-1].letters != " " {
			seen = append(seen, newGlyph(" "))
		}
		g.afterGap, reach = false, max(reach, g.right)
		seen = append(seen, g)
	}
	return seen
}

// shadows reports whether a glyph is the one to its left drawn once more.
func (g glyph) shadows(other glyph) bool {
	return g.letters == other.letters && g.left < (other.left+other.right)/2
}

// putAsRead turns what is seen into what is read.
func (r row) putAsRead() {
	runs := [][]int{{0, len(r)}}
	if kinds := r.kinds(); readsRightward(kinds) {
		runs = leftwardRun().FindAllStringIndex(kinds, -1)
	}
	for _, run := range runs {
		outer := r[run[0]:run[1]]
		for _, inner := range rightwardRun().FindAllStringIndex(outer.kinds(), -1) { // turned twice, it stays as it is
			outer[inner[0]:inner[1]].turn()
		}
		outer.turn()
	}
}

// readsRightward guesses a line's direction from the letters at its two ends or, if they differ, from most of its letters.
func readsRightward(kinds string) bool {
	letters := string([]rune{rightward, leftward})
	first, last := strings.IndexAny(kinds, letters), strings.LastIndexAny(kinds, letters)
	if first >= 0 && kinds[first] == kinds[last] {
		return kinds[first] == rightward
	}
	return strings.Count(kinds, string(rightward)) > strings.Count(kinds, string(leftward))
}

func (r row) kinds() string {
	kinds := make([]byte, len(r))
	for i, g := range r {
		kinds[i] = g.kind
	}
	return string(kinds)
}

// turn reverses the glyphs, and mirrors those that point to one side.
func (r row) turn() {
	pairs := []string{"<", ">", "≤", "≥", "«", "»", "‹", "›"}
	slices.Reverse(r)
	for i, g := range r {
		if g.kind == opening || g.kind == closing {
			r[i].letters = bidi.ReverseString(g.letters)
		} else if at := slices.Index(pairs, g.letters); at >= 0 {
			r[i].letters = pairs[at^1]
		}
	}
}
