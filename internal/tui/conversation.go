package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"claw/internal/chat"
	"claw/internal/markup"
	"claw/internal/protocol"
	"claw/internal/text"
)

// maxEchoed is how many lines of the user's own message are shown.
const maxEchoed = 12

// An answer is the reply to one message, until it ends.
type answer struct {
	id  string
	own bool // to a message typed here
	// text stays on the screen when a stream fails, until the next one says something else.
	text    string
	reached int // how much of text the present stream has written
	shown   int // how much of text has been printed
	plain   bool
	calls   []protocol.Call // that are running
	live    []string        // the rest of text as lines, or nil if they have to be made
}

// recall prints the title and the end of the conversation so far.
func (m *model) recall() {
	s := &m.screen
	title := s.marked(s.paint(accent, "◆"), bold, m.title)
	hints := s.marked(" ", faint, "/ lists the commands · Alt+Enter adds a line · exit leaves")
	s.print(append(title, hints...)...)
	if m.past.Before != 0 {
		s.print(s.marked(" ", faint, "Earlier messages are on the web page: claw web")...)
	}
	for _, message := range m.past.Messages {
		switch message.Role {
		case "user":
			m.echo(message.Text, message.Files...)
		case "assistant":
			s.print(s.markup(0).Markdown(message.Text)...)
		default:
			s.print(s.marked(s.paint(faint, "•"), faint, message.Text)...)
		}
		for _, call := range message.Calls {
			m.printCall(call)
		}
	}
	m.echoPending(m.past.Pending)
	m.setQuestions(m.past.Questions)
}

// echoPending prints the unanswered messages that were written elsewhere, or before this chat was opened.
func (m *model) echoPending(messages []protocol.Pending) {
	for _, pending := range messages {
		if !m.seen[pending.ID] {
			m.seen[pending.ID] = true
			m.echo(pending.Text, pending.Files...)
		}
	}
}

// echo prints a message of the user's, and puts it in the editor's history.
func (m *model) echo(message string, files ...chat.File) {
	m.editor.remember(text.Printable(message))
	s := &m.screen
	lines := s.marked(s.paint(accent, "›"), bold, message)
	if hidden := len(lines) - maxEchoed; hidden > 1 {
		lines = append(lines[:maxEchoed], s.paint(faint, fmt.Sprintf("  … %d more lines", hidden)))
	}
	for _, file := range files {
		lines = append(lines, s.marked(" ", faint, "File: "+file.Name)...)
	}
	s.print(lines...)
}

func (m *model) receive(frame protocol.Frame) {
	switch frame.Type {
	case protocol.Connected:
		m.offline, m.stale = false, true
		// Another client's turn may have ended meanwhile. If not, it is told again.
		m.answers = slices.DeleteFunc(m.answers, func(a *answer) bool { return !a.own })
		for _, a := range m.answers {
			a.calls, a.reached = nil, 0
		}
	case protocol.Text:
		if !m.recalled(frame) {
			a := m.answer(frame.ID)
			a.plain = frame.Plain
			m.write(a, a.text[:a.reached]+frame.Content)
		}
	case protocol.Warning:
		if frame.Code == protocol.CodeRewound {
			m.write(m.answer(frame.ID), frame.Content)
		}
	case protocol.Status:
		m.progress(m.answer(frame.ID), frame)
	case protocol.Log:
		m.notice(frame)
	case protocol.Complete, protocol.Error:
		m.end(m.answer(frame.ID), frame)
	}
}

// end prints the rest of an answer, and what went wrong. Messages that shared a turn each end with its failure.
func (m *model) end(a *answer, frame protocol.Frame) {
	s := &m.screen
	stopped := frame.Success != nil && !*frame.Success
	if stopped || frame.Type == protocol.Error {
		a.reached = len(a.text)
	}
	m.settleAll(a)
	for _, call := range a.calls {
		m.printCall(call)
	}
	m.answers = slices.DeleteFunc(m.answers, func(other *answer) bool { return other == a })
	m.stale = true
	if stopped {
		s.printOnce(s.marked(s.paint(faint, "■"), faint, "Stopped.")...)
	} else if frame.Type == protocol.Error {
		m.complain(frame.Message)
	}
}

func (m *model) complain(problem string) {
	m.screen.printOnce(m.screen.marked(m.screen.paint(red, "✗"), red, problem)...)
}

func (m *model) find(id string) int {
	return slices.IndexFunc(m.answers, func(a *answer) bool { return a.id == id })
}

func (m *model) answer(id string) *answer {
	if i := m.find(id); i >= 0 {
		return m.answers[i]
	}
	m.answers = append(m.answers, &answer{id: id})
	return m.answers[len(m.answers)-1]
}

// recalled reports whether a frame holds an answer that ended while nobody was here, and so was in the transcript too.
func (m *model) recalled(frame protocol.Frame) bool {
	if m.find(frame.ID) >= 0 || m.seen[frame.ID] {
		return false
	}
	for i, message := range slices.Backward(m.past.Messages) {
		endsAnswer := frame.Content == message.Text || strings.HasSuffix(frame.Content, "\n"+message.Text)
		if message.Role == "assistant" && message.Text != "" && endsAnswer {
			m.past.Messages = slices.Delete(m.past.Messages, i, i+1)
			return true
		}
	}
	return false
}

// write sets the text of an answer, and prints the blocks of it that are finished.
func (m *model) write(a *answer, whole string) {
	a.reached = len(whole)
	if strings.HasPrefix(a.text, whole) {
		return
	}
	if !strings.HasPrefix(whole, a.text[:a.shown]) {
		m.screen.print(m.screen.marked(m.screen.paint(faint, "↻"), faint, "The answer broke off, and starts again.")...)
		a.shown = 0
	}
	a.text, a.live = whole, nil
	if !a.plain {
		m.settle(a, a.shown+markup.Settled(a.text[a.shown:]))
	}
}

// settle prints an answer's text up to end.
func (m *model) settle(a *answer, end int) {
	m.screen.print(m.render(a.text[a.shown:end], a.plain)...)
	a.shown, a.live = end, nil
}

// settleAll prints all that the present stream has written, and drops what an earlier one wrote beyond that.
func (m *model) settleAll(a *answer) {
	a.text = a.text[:max(a.reached, a.shown)]
	m.settle(a, len(a.text))
}

func (m *model) render(content string, plain bool) []string {
	content = strings.Trim(content, "\n")
	if plain {
		return m.screen.markup(0).Text(content)
	}
	return m.screen.markup(0).Markdown(content)
}

// notice prints something that answers no message.
func (m *model) notice(frame protocol.Frame) {
	s := &m.screen
	switch {
	case len(frame.Buttons) > 0:
		m.ask(protocol.Question{Text: frame.Message, Buttons: frame.Buttons})
		m.stale = true
	case frame.Level == "alert":
		s.print(s.marked("\a"+s.paint(red, "▲"), bold, frame.Message)...)
	default:
		s.print(m.render(frame.Message, frame.Plain)...)
	}
	if frame.File != nil {
		s.print(s.marked(s.paint(accent, "↓"), "", "File in the workspace: "+cmp.Or(frame.File.Path, frame.File.Name))...)
	}
}

// ask prints a question, once. The foot shows its buttons in place of the lines that name their commands.
func (m *model) ask(q protocol.Question) {
	if m.seen[q.Buttons[0].Command] {
		return
	}
	m.seen[q.Buttons[0].Command] = true
	for _, button := range slices.Backward(q.Buttons) {
		q.Text = strings.TrimSuffix(q.Text, "\n"+button.Label+": "+button.Command)
	}
	m.screen.print(m.screen.marked(m.screen.paint(yellow, "?"), yellow, q.Text)...)
}

func (m *model) setQuestions(questions []protocol.Question) {
	for _, q := range questions {
		m.ask(q)
	}
	before := m.buttons()
	m.questions = questions
	if !slices.Equal(before, m.buttons()) {
		m.picked = 0 // a choice is never carried over to another question
	}
}
