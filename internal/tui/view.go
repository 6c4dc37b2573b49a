package tui

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"claw/internal/protocol"
	"claw/internal/text"
)

const (
	maxEditorRows = 10
	maxMenuRows   = 6

	// usersOwnCursor is the shape that Bubble Tea encodes as the terminal's default.
	usersOwnCursor = tea.CursorBlock - 1
)

// View draws the foot. Where rows are short, the editor has the first claim and the answer the last.
func (m *model) View() tea.View {
	s := &m.screen
	if s.width == 0 || m.gone() {
		return tea.NewView("")
	} else if m.leaving || s.resizes > 0 {
		return tea.NewView(" ")
	}
	room := s.footRows()
	editor, x, y := m.editorLines(min(max(room/2, 1), maxEditorRows))
	below := m.menuLines(min(room-len(editor), maxMenuRows))
	if len(below) == 0 && room > len(editor) {
		below = []string{m.statusLine()}
	}
	above := m.activity(room - len(editor) - len(below))

	lines := slices.Concat(above, editor, below)
	for i, line := range lines {
		lines[i] = ansi.TruncateWc(line, s.width, "…")
	}
	y += len(above)
	s.aboveCursor = append(lines[:y:y], strings.Repeat(" ", x))
	view := tea.NewView(strings.Join(lines, "\n"))
	view.Cursor = &tea.Cursor{Position: tea.Position{X: min(x, s.width-1), Y: y}, Shape: usersOwnCursor}
	if s.printing { // a print leaves the cursor at the top of the foot, until the view changes
		view.Content += ansi.ResetStyle
	}
	return view
}

// activity is the last rows of what is going on, with a blank one before the editor.
func (m *model) activity(rows int) (lines []string) {
	s := &m.screen
	spinner := s.paint(accent, string([]rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")[m.ticks%10]))
	var calls []string
	for _, a := range m.answers {
		if a.live == nil {
			a.live = m.render(a.text[a.shown:], a.plain)
		}
		if len(a.live) > 0 {
			lines = append(lines, "")
		}
		for _, line := range lastRows(a.live, rows) {
			lines = append(lines, s.fold(line)...)
		}
		for _, call := range a.calls {
			calls = append(calls, m.callLine(spinner, call))
		}
	}
	if len(calls) > 0 && !s.compact {
		lines = append(lines, "")
	}
	lines = append(lines, calls...)
	switch {
	case m.offline:
		lines = append(lines, "", s.paint(yellow, "○ The gateway does not answer. Reconnecting…"))
	case len(m.questions) > 0:
		lines = append(append(lines, ""), m.buttonLines()...)
	case len(calls) > 0:
		lines = append(lines, s.paint(faint, "  Esc stops"))
	case len(m.answers) > 0:
		lines = append(lines, "", spinner+s.paint(faint, " Working · Esc stops"))
	}
	lines = append(lines, "")
	return lastRows(lines, rows)
}

func lastRows(lines []string, rows int) []string {
	return lines[len(lines)-min(max(rows, 0), len(lines)):]
}

func (m *model) buttonLines() (lines []string) {
	s := &m.screen
	if len(m.questions) > 1 {
		lines = append(lines, s.paint(yellow, fmt.Sprintf("? 1 of %d: %s", len(m.questions), text.Line(m.questions[0].Text, 500))))
	}
	for i, button := range m.buttons() {
		label := " " + text.Line(button.Label, 200) + " "
		if i+1 == m.picked && m.editor.text == "" {
			label = s.paint(yellow, "▸") + s.paint(reverse, label)
		} else {
			label = " " + label
		}
		lines = append(lines, label+s.paint(faint, " "+text.Line(button.Command, 100)))
	}
	return append(lines, s.paint(faint, "  Tab chooses · Enter answers"))
}

// editorWidth leaves room for the prompt and the cursor.
func (m *model) editorWidth() int { return max(m.screen.width-3, 1) }

// editorLines are at most limit rows around the cursor, which is at x and y of them.
func (m *model) editorLines(limit int) (lines []string, x, y int) {
	s := &m.screen
	rows, x, y := m.editor.layOut(m.editorWidth())
	first := max(min(y-limit/2, len(rows)-limit), 0)
	end := min(first+limit, len(rows))
	for i := first; i < end; i++ {
		moreBelow := i == end-1 && end < len(rows)
		prompt := "  "
		if i == 0 {
			prompt = s.paint(accent, "❯ ")
		} else if i == first || moreBelow {
			prompt = s.paint(faint, "⋮ ")
		}
		lines = append(lines, prompt+m.editor.show(rows[i]))
	}
	return lines, x + 2, y - first
}

func (m *model) menuLines(limit int) (lines []string) {
	s, menu := &m.screen, m.menu()
	usage := func(c protocol.Command) string { return text.Line("/"+c.Name+" "+c.Usage, 200) }
	if len(menu) == 1 && limit > 0 {
		return []string{"  " + usage(menu[0]) + "  " + s.paint(faint, text.Line(menu[0].Help, 200))}
	}
	width := 0
	for _, c := range menu {
		width = max(width, len(c.Name))
	}
	first := max(m.picked-limit+1, 0)
	for i := first; i < min(first+limit, len(menu)); i++ {
		name, help := fmt.Sprintf("/%-*s  ", width, text.Line(menu[i].Name, 64)), text.Line(menu[i].Help, 200)
		if i == m.picked {
			lines = append(lines, s.paint(accent, "▸ ")+s.paint(bold, name)+help)
		} else {
			lines = append(lines, "  "+name+s.paint(faint, help))
		}
	}
	return lines
}

// statusLine drops words, and then shortens the model's name, as the terminal gets narrower.
func (m *model) statusLine() string {
	status := m.status
	switch {
	case status == protocol.SessionStatus{}:
		return ""
	case status.Agent != "":
		return "  " + m.screen.paint(faint, text.Line(status.Agent, 100)+" is attached · /acp detach leaves it")
	case status.Provider == "":
		return m.screen.paint(yellow, "  No model yet: add one with claw web")
	}
	name, used := text.Line(status.Model, 100), 100*status.Tokens/max(status.Window, 1)
	figures := fmt.Sprintf(" · context %d%% of %dk · $%.2f of $%.2f today", used, status.Window/1000, status.Spent, status.Cap)
	if ansi.StringWidth(name+figures) > m.editorWidth() {
		figures = fmt.Sprintf(" · %d%% · $%.2f", used, status.Spent)
	}
	with := faint
	if status.Cap > 0 && status.Spent >= 0.9*status.Cap {
		with = yellow
	}
	return "  " + m.screen.paint(with, ansi.Truncate(name, m.editorWidth()-ansi.StringWidth(figures), "…")+figures)
}
