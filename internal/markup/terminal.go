package markup

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/text"

	plain "claw/internal/text"
)

// A Terminal renders text as lines that each stand on their own, and in which the only escape
// sequences are its own styles. Code, and a word that fills a line, such as an address, are
// left for the terminal to fold, so that they can be copied whole.
type Terminal struct {
	Columns int
	Colour  bool
}

func (t Terminal) style() Style {
	code, block := Mark{"`", "`"}, Mark{}
	if t.Colour {
		code = Mark{"\x1b[36m", "\x1b[39m"}
		block = code
	}
	return Style{Escape: printable, Marks: [kinds]Mark{
		Bold:   {"\x1b[1m", "\x1b[22m"},
		Italic: {"\x1b[3m", "\x1b[23m"},
		Strike: {"\x1b[9m", "\x1b[29m"},
		Code:   code,
		Block:  block,
		Source: block,
	}}
}

// Markdown renders Markdown.
func (t Terminal) Markdown(markdown string) []string { return t.lines(layOut(markdown, t.Columns)) }

// Text renders text that is not Markdown.
func (t Terminal) Text(s string) []string { return t.lines(page{text: strings.Trim(s, "\n")}) }

func (t Terminal) lines(p page) (lines []string) {
	style, at := t.style(), 0
	for whole := range strings.Lines(p.text) {
		line := strings.TrimSuffix(whole, "\n")
		p.dropSpansBefore(at)
		margin, room := "", t.Columns
		if _, quoted := p.around(at, Quote); quoted {
			margin, room = faint("│ "), room-2
		}
		var rows []string
		if code, ok := p.around(at, Source, Block); ok {
			rows = style.codeRows(p, code, at, at+len(line))
		} else {
			rows = style.foldedRows(&p, at, line, room)
		}
		for _, row := range rows {
			lines = append(lines, margin+row)
		}
		at += len(whole)
	}
	return lines
}

// codeRows is one line of a code block, with the block's frame where it begins or ends.
func (s Style) codeRows(p page, code span, start, end int) (rows []string) {
	if code.start == start {
		rows = append(rows, faint("╭─ "+printable(code.argument)))
	}
	rows = append(rows, s.mark(p.slice(start, end)))
	if code.end <= end {
		rows = append(rows, faint("╰─"))
	}
	return rows
}

// foldedRows is the line that begins at a place of the page, in rows of room columns.
func (s Style) foldedRows(p *page, at int, line string, room int) (rows []string) {
	if line == "" {
		return []string{""}
	}
	indent, hanging := 0, min(hangingIndent(line), room/2)
	for start := 0; start < len(line); {
		size, gap := fold(line[start:], room-indent)
		p.dropSpansBefore(at + start)
		rows = append(rows, strings.Repeat(" ", indent)+s.mark(p.slice(at+start, at+start+size)))
		start, indent = start+size+gap, hanging
	}
	return rows
}

// printable turns tabs into spaces, whose width is known.
func printable(s string) string { return strings.ReplaceAll(plain.Printable(s), "\t", "    ") }

func faint(s string) string { return "\x1b[2m" + s + "\x1b[22m" }

// around finds a span of one of the kinds that holds a place.
func (p page) around(at int, kinds ...Kind) (span, bool) {
	for _, s := range p.spans {
		if s.start > at {
			break
		}
		if s.end > at && slices.Contains(kinds, s.kind) {
			return s, true
		}
	}
	return span{}, false
}

// hangingIndent is the column at which a line's text begins, after any marker of a list.
func hangingIndent(line string) int {
	rest := strings.TrimLeft(line, " ")
	if item, ok := strings.CutPrefix(rest, "• "); ok {
		rest = item
	} else if item, ok := strings.CutPrefix(strings.TrimLeft(rest, "0123456789"), ". "); ok {
		rest = item
	}
	return displayWidth(line[:len(line)-len(rest)])
}

// fold finds where a row of room columns ends: at a space, or beside a wide letter.
// It returns the bytes before that place, and those of the spaces at it.
func fold(line string, room int) (size, gap int) {
	var before rune
	used, wasWide, begun := 0, false, false
	for i, r := range line {
		cells := 1
		if r == '\t' || r >= utf8.RuneSelf {
			cells = displayWidth(printable(string(r)))
		}
		besideWide := (wasWide || cells == 2) && !joined(before, r) && !unicode.IsPunct(r)
		if begun && before != ' ' && (r == ' ' || besideWide) {
			size = i
		}
		used += cells
		if used > room && size > 0 {
			return size, len(line[size:]) - len(strings.TrimLeft(line[size:], " "))
		}
		before, wasWide, begun = r, cells == 2, begun || r != ' '
	}
	return len(line), 0
}

// Settled is the length of the start of unfinished Markdown that further text cannot change: all but its last block.
func Settled(markdown string) int {
	if !strings.Contains(markdown, "\n\n") || isTooCostly(markdown) {
		return 0
	}
	for n := markdownParser().Parse(text.NewReader([]byte(markdown))).LastChild(); n != nil; n = n.PreviousSibling() {
		before := markdown[:min(max(n.Pos(), 0), len(markdown))]
		if before = strings.TrimRight(before, " \t"); strings.HasSuffix(before, "\n\n") {
			return len(before)
		}
	}
	return 0
}
