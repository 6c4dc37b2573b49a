package tui

import (
	"io"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"claw/internal/markup"
)

// maxColumns keeps prose readable on a wide terminal.
const maxColumns = 110

// An ink is the parameter of an SGR sequence. The colours are the terminal's own, so they suit a light or a dark one.
type ink string

const (
	bold    ink = "1"
	faint   ink = "2"
	reverse ink = "7"
	red     ink = "31"
	green   ink = "32"
	yellow  ink = "33"
	accent  ink = "35"
)

// printed says that the lines of the last flush are on the terminal.
type printed struct{}

// resized comes a moment after each change of size.
type resized struct{}

// A screen prints lines above the foot, in order.
type screen struct {
	width, height int
	colour        bool
	terminal      io.Writer
	refolds       bool // the terminal folds its lines anew when it gets narrower
	resizes       int  // that are too recent to trust

	queue     []string
	printing  bool
	printedAt time.Time
	last      []string // the last block
	compact   bool     // it was one of those that need no blank line between them

	aboveCursor []string // the foot as last drawn, up to the cursor
}

func (s *screen) paint(with ink, text string) string {
	isColour := len(with) > 1
	if text == "" || (isColour && !s.colour) {
		return text
	}
	return "\x1b[" + string(with) + "m" + text + "\x1b[m"
}

// markup renders for a width that leaves a margin.
func (s *screen) markup(margin int) markup.Terminal {
	return markup.Terminal{Columns: max(min(s.width-1, maxColumns)-margin, 1), Colour: s.colour}
}

// marked wraps plain text beside a mark that is one column wide.
func (s *screen) marked(mark string, with ink, text string) []string {
	lines := s.markup(2).Text(text)
	for i, line := range lines {
		if with != "" {
			line = s.paint(with, line)
		}
		lines[i], mark = mark+" "+line, " "
	}
	return lines
}

// print queues a block, after a blank line.
func (s *screen) print(block ...string) {
	if len(block) > 0 {
		s.queue = append(append(s.queue, ""), block...)
		s.compact, s.last = false, block
	}
}

// printOnce is print, unless the block is the same as the last.
func (s *screen) printOnce(block ...string) {
	if !slices.Equal(block, s.last) {
		s.print(block...)
	}
}

// printCompact queues a block with no blank line between it and another such.
func (s *screen) printCompact(block ...string) {
	if !s.compact {
		s.queue = append(s.queue, "")
	}
	s.queue = append(s.queue, block...)
	s.compact, s.last = true, block
}

// Bubble Tea garbles a print unless it fits on the screen together with the foot, so the two share the height.
func (s *screen) printRows() int { return max(s.height/4, 1) }
func (s *screen) footRows() int  { return max(s.height-s.printRows(), 1) }

// flush prints the next lines of the queue. Commands run in any order, so only one is under way at a time.
func (s *screen) flush() tea.Cmd {
	if s.printing || s.resizes > 0 || len(s.queue) == 0 {
		return nil
	}
	if s.rows(s.queue[0]) > s.printRows() {
		s.queue = append(s.fold(s.queue[0]), s.queue[1:]...)
	}
	n, rows := 1, s.rows(s.queue[0])
	for n < len(s.queue) && rows+s.rows(s.queue[n]) <= s.printRows() {
		rows += s.rows(s.queue[n])
		n++
	}
	lines := ansi.ResetStyle + strings.Join(s.queue[:n], "\n") // never empty, which would print nothing
	s.queue, s.printing = s.queue[n:], true
	return tea.Sequence(tea.Println(lines), func() tea.Msg { return printed{} })
}

// rows is how many rows the terminal makes of a line.
func (s *screen) rows(line string) int { return max(ansi.StringWidthWc(line)-1, 0)/s.width + 1 }

func (s *screen) fold(line string) []string {
	return strings.Split(ansi.HardwrapWc(line, s.width, true), "\n")
}

// resize takes the foot away until the size holds still, since sizes are reported late while a window is dragged.
//
// The foot gains rows as the terminal folds its lines anew. Bubble Tea does not count them, and would leave them
// on the screen. The count here spares one, lest it erase a printed line: the foot's first row is blank anyway.
func (s *screen) resize(width, height int) tea.Cmd {
	s.width, s.height = width, height
	gained := 0
	for _, line := range s.aboveCursor {
		gained += s.rows(line) - 1
	}
	atTop := s.printing || time.Since(s.printedAt) < 80*time.Millisecond // where a print leaves the cursor for a frame or so
	s.aboveCursor = nil
	if gained > 1 && s.refolds && !atTop {
		s.move(ansi.CursorUp(gained - 1))
	}
	s.resizes++
	return tea.Tick(200*time.Millisecond, func(time.Time) tea.Msg { return resized{} })
}

// resized keeps the foot off the first row: tmux copies a screen that is erased from there into the scrollback.
func (s *screen) resized() {
	s.resizes--
	if s.resizes == 0 {
		s.move(ansi.CUU1 + "\n")
	}
}

func (s *screen) move(sequence string) {
	_, _ = io.WriteString(s.terminal, sequence) // the next frame reports a broken terminal
}
