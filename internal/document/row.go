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
	neutral   = '.'
)

// pattern is compiled at its first use, which most starts of the program never reach.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	rightwardRun = pattern(`N*L([^R]*[LN])?|t?N+(sN+)*t?`)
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
	switch properties, _ := bidi.LookupRune(first); properties.Class() {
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
		r = r.asSeen()
		r.putAsRead()
	}
	for _, g := range r {
		if g.afterGap && !strings.HasSuffix(out.String(), " ") && !strings.HasPrefix(g.letters, " ") {
			out.WriteByte(' ')
		}
		out.WriteString(g.letters)
	}
}

// asSeen sorts the glyphs from left to right, with each gap as a space and each mark joined to the letter drawn after it.
func (r row) asSeen() (seen row) {
	var joined row
	for _, g := range slices.Backward(r) {
		if last := len(joined) - 1; g.kind == mark && last >= 0 {
			joined[last].letters += g.letters
		} else {
			joined = append(joined, g)
		}
	}
	slices.Reverse(joined)
	slices.SortStableFunc(joined, func(a, b glyph) int { return cmp.Compare(a.left, b.left) })
	reach := joined[0].right
	for i, g := range joined {
		if i > 0 && g.left-reach > g.size*wordGap && g.letters != " " && joined[i-1].letters != " " {
			seen = append(seen, newGlyph(" "))
		}
		g.afterGap, reach = false, max(reach, g.right)
		seen = append(seen, g)
	}
	return seen
}

// putAsRead turns what is seen into what is read. The script with more letters gives the line its direction.
func (r row) putAsRead() {
	kinds := r.kinds()
	runs := [][]int{{0, len(r)}}
	if strings.Count(kinds, string(rightward)) > strings.Count(kinds, string(leftward)) {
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

func (r row) kinds() string {
	kinds := make([]byte, len(r))
	for i, g := range r {
		kinds[i] = g.kind
	}
	return string(kinds)
}

// turn reverses the glyphs, and mirrors brackets.
func (r row) turn() {
	slices.Reverse(r)
	for i, g := range r {
		if g.kind == neutral {
			r[i].letters = bidi.ReverseString(g.letters)
		}
	}
}
