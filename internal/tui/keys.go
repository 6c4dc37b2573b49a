package tui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/text"
)

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	if key.Text != "" {
		m.insert(key.Text)
		return nil
	}
	name, busy, empty := key.Keystroke(), len(m.answers) > 0, m.editor.text == ""
	if m.choose(name) || m.complete(name) {
		return nil
	}
	switch {
	case name == "enter":
		m.submit()
	case name == "alt+enter" || name == "shift+enter" || name == "ctrl+j":
		m.insert("\n")
	case name == "ctrl+c" && !empty:
		m.editor.remember(m.editor.text)
		m.editor.clear()
	case (name == "esc" || name == "ctrl+c") && busy && !m.offline:
		m.chat.Stop()
	case name == "ctrl+c", name == "ctrl+d" && empty:
		m.leave()
	case name == "ctrl+z":
		return tea.Suspend
	default:
		m.editor.edit(name, m.editorWidth())
	}
	m.picked = 0
	return nil
}

// insert takes what is typed or pasted. Terminals paste line ends as CR.
func (m *model) insert(typed string) {
	typed = text.Printable(strings.ReplaceAll(strings.ReplaceAll(typed, "\r\n", "\n"), "\r", "\n"))
	if len(m.editor.text)+len(typed) > chat.MaxText {
		m.complain(chat.ErrTooLarge.Error())
		return
	}
	m.editor.replace(m.editor.cursor, typed)
	m.picked = 0
}

func (m *model) submit() {
	if message := m.editor.text; strings.TrimSpace(message) != "" && m.send(message) {
		m.echo(message)
		m.editor.clear()
	}
}

func (m *model) send(message string) bool {
	id, err := m.chat.Send(message)
	if err != nil {
		m.complain(err.Error())
		return false
	}
	m.answer(id).own, m.seen[id] = true, true
	return true
}

// buttons are those of the oldest question that waits.
func (m *model) buttons() []chat.Button {
	if len(m.questions) == 0 {
		return nil
	}
	return m.questions[0].Buttons
}

// choose handles the keys of a question. No button is chosen at first, so that no key meant for a message can approve.
func (m *model) choose(key string) bool {
	buttons := m.buttons()
	if len(buttons) == 0 || m.editor.text != "" {
		return false
	}
	switch {
	case key == "tab" || key == "right":
		m.picked = m.picked%len(buttons) + 1
	case key == "shift+tab" || key == "left":
		m.picked--
		if m.picked < 1 {
			m.picked = len(buttons)
		}
	case key == "enter" && m.picked > 0:
		m.send(buttons[m.picked-1].Command)
		m.questions, m.picked = m.questions[1:], 0
	default:
		return false
	}
	return true
}

// menu lists the commands that the editor holds the start of, or the one whose arguments are being written.
func (m *model) menu() []protocol.Command {
	typed, ok := strings.CutPrefix(m.editor.text, "/")
	if !ok || m.editor.back > 0 {
		return nil
	}
	name, _, whole := strings.Cut(typed, " ")
	name = strings.ToLower(name)
	menu := slices.DeleteFunc(slices.Clone(m.commands), func(c protocol.Command) bool {
		if whole {
			return c.Name != name
		}
		return !strings.HasPrefix(c.Name, name)
	})
	slices.SortFunc(menu, func(a, b protocol.Command) int { return strings.Compare(a.Name, b.Name) })
	return menu
}

// complete handles the keys of the command menu. Enter runs a command only if its whole name has been written.
func (m *model) complete(key string) bool {
	menu := m.menu()
	if len(menu) == 0 || strings.Contains(m.editor.text, " ") {
		return false
	}
	switch command := "/" + menu[m.picked].Name; {
	case key == "down":
		m.picked = (m.picked + 1) % len(menu)
	case key == "up" || key == "shift+tab":
		m.picked = (m.picked + len(menu) - 1) % len(menu)
	case key == "tab", key == "enter" && !strings.EqualFold(command, m.editor.text):
		m.editor.set(command + " ")
		m.picked = 0
	default:
		return false
	}
	return true
}
