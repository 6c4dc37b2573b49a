package tui

import (
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// An editor holds the message being written, and those written before.
type editor struct {
	text   string
	cursor int // in bytes, between graphemes

	history []string
	back    int    // how far back in the history the text is from
	draft   string // the text from before going back
}

func (e *editor) set(text string) { e.text, e.cursor = text, len(text) }

// replace puts text in the place of what lies between the cursor and another place.
func (e *editor) replace(to int, text string) {
	from, to := min(e.cursor, to), max(e.cursor, to)
	e.text, e.cursor = e.text[:from]+text+e.text[to:], from+len(text)
}

// clear empties the text, and ends a walk through the history.
func (e *editor) clear() { e.text, e.cursor, e.back = "", 0, 0 }

func (e *editor) remember(message string) {
	if message != "" {
		e.history = append(slices.DeleteFunc(e.history, func(old string) bool { return old == message }), message)
	}
}

// browse goes a step back in the history, or forward for -1.
func (e *editor) browse(step int) {
	back := e.back + step
	if back < 0 || back > len(e.history) {
		return
	}
	if e.back == 0 {
		e.draft = e.text
	}
	e.back = back
	if back == 0 {
		e.set(e.draft)
	} else {
		e.set(e.history[len(e.history)-back])
	}
}

// edit carries out a key that moves the cursor or deletes. Rows are of the given width.
func (e *editor) edit(key string, width int) {
	switch key {
	case "left", "ctrl+b":
		e.cursor = e.previous()
	case "right", "ctrl+f":
		e.cursor = e.following()
	case "alt+left", "ctrl+left", "alt+b":
		e.cursor = e.wordStart()
	case "alt+right", "ctrl+right", "alt+f":
		e.cursor = e.wordEnd()
	case "home", "ctrl+a":
		e.cursor = e.lineStart(e.cursor)
	case "end", "ctrl+e":
		e.cursor = e.lineEnd()
	case "up", "ctrl+p":
		e.moveUp(1, width)
	case "down", "ctrl+n":
		e.moveUp(-1, width)
	case "backspace", "shift+backspace", "ctrl+h":
		e.replace(e.previous(), "")
	case "delete", "ctrl+d":
		e.replace(e.following(), "")
	case "ctrl+w", "alt+backspace", "ctrl+backspace":
		e.replace(e.wordStart(), "")
	case "alt+d":
		e.replace(e.wordEnd(), "")
	case "ctrl+u":
		e.replace(e.lineStart(e.cursor), "")
	case "ctrl+k":
		e.replace(e.lineEnd(), "")
	}
}

// grapheme measures the first letter of s, as a reader counts letters.
func grapheme(s string) (size, cells int) {
	if strings.HasPrefix(s, "\t") {
		return 1, len(tab)
	}
	cluster, cells := ansi.FirstGraphemeCluster(s, ansi.WcWidth)
	return len(cluster), cells
}

const tab = "    "

func (e *editor) following() int {
	size, _ := grapheme(e.text[e.cursor:])
	return e.cursor + size
}

func (e *editor) previous() (before int) {
	for at := e.lineStart(max(e.cursor-1, 0)); at < e.cursor; {
		size, _ := grapheme(e.text[at:])
		before, at = at, at+size
	}
	return before
}

func (e *editor) lineStart(at int) int { return strings.LastIndexByte(e.text[:at], '\n') + 1 }

func (e *editor) lineEnd() int {
	rest, _, _ := strings.Cut(e.text[e.cursor:], "\n")
	return e.cursor + len(rest)
}

func inWord(r rune) bool { return !unicode.IsSpace(r) }

func (e *editor) wordStart() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(e.text[:e.cursor], unicode.IsSpace), inWord))
}

func (e *editor) wordEnd() int {
	return len(e.text) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(e.text[e.cursor:], unicode.IsSpace), inWord))
}

// A row is the stretch of the text on one row of the screen.
type row struct{ start, end int }

// layOut folds the text at spaces, and finds the cursor.
func (e *editor) layOut(width int) (rows []row, x, y int) {
	var start, used int      // where the present row starts, and its cells so far
	var word, usedAtWord int // where the present word starts, and the row's cells before it
	for at := 0; at < len(e.text); {
		size, cells := grapheme(e.text[at:])
		switch {
		case e.text[at] == '\n':
			rows, start, used = append(rows, row{start, at}), at+1, 0
		case used+cells > width && at > start:
			if word <= start {
				word, usedAtWord = at, used
			}
			rows, start, used = append(rows, row{start, word}), word, used-usedAtWord
			continue
		case e.text[at] == ' ':
			used++
			word, usedAtWord = at+size, used
		default:
			used += cells
		}
		at += size
	}
	rows = append(rows, row{start, len(e.text)})
	y = len(rows) - 1
	for rows[y].start > e.cursor {
		y--
	}
	return rows, ansi.StringWidthWc(e.show(row{rows[y].start, e.cursor})), y
}

func (e *editor) show(r row) string { return strings.ReplaceAll(e.text[r.start:r.end], "\t", tab) }

// moveUp moves the cursor a row up, or down for -1. Past the first or the last row lies the history.
func (e *editor) moveUp(step, width int) {
	rows, x, y := e.layOut(width)
	y -= step
	if y < 0 || y == len(rows) {
		e.browse(step)
		return
	}
	folded := y+1 < len(rows) && rows[y+1].start == rows[y].end // its end is the start of the next row
	for e.cursor = rows[y].start; e.cursor < rows[y].end; {
		size, cells := grapheme(e.text[e.cursor:])
		x -= cells
		if x < 0 || (folded && e.cursor+size == rows[y].end) {
			break
		}
		e.cursor += size
	}
}
