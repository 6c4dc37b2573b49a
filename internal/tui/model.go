package tui

import (
	"cmp"
	"time"

	tea "charm.land/bubbletea/v2"

	"claw/internal/protocol"
)

const spinnerStep = 100 * time.Millisecond

// A sender is the part of client.Chat that the keys use.
type sender interface {
	Send(content string) (id string, err error)
	Stop()
}

// The model's own messages. A protocol.Frame is one too.
type (
	dropped struct{} // the connection is lost, until a Connected frame
	ended   struct{ err error }
	ticked  struct{}
	fetched struct {
		ok     bool
		status protocol.SessionStatus
		latest protocol.Transcript
	}
)

type model struct {
	chat          sender
	listen, fetch tea.Cmd
	title         string
	commands      []protocol.Command
	past          protocol.Transcript

	screen screen
	editor editor
	// picked is the chosen row of the command menu, or the chosen button counted from 1.
	picked int

	answers   []*answer
	seen      map[string]bool // the ids of the messages, and the first commands of the questions, that have been printed
	questions []protocol.Question
	status    protocol.SessionStatus

	stale, fetching bool // whether to fetch, and whether that is under way
	ticking         bool
	ticks           int
	offline         bool
	leaving         bool
	err             error
}

func newModel(chat sender, title string, commands []protocol.Command, past protocol.Transcript, colour bool) *model {
	return &model{chat: chat, title: title, commands: commands, past: past, screen: screen{colour: colour}, seen: map[string]bool{}, stale: true}
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		cmd = m.resize(cmp.Or(msg.Width, 80), cmp.Or(msg.Height, 24))
	case resized:
		m.screen.resized()
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	case tea.PasteMsg:
		m.insert(msg.Content)
	case protocol.Frame:
		m.receive(msg)
	case dropped:
		m.offline = true
	case fetched:
		m.echoPending(msg.latest.Pending)
		m.fetching = false
		if msg.ok && !m.stale {
			m.status = msg.status
			m.setQuestions(msg.latest.Questions)
		}
	case ticked:
		m.ticking = false
		m.ticks++
	case printed:
		m.screen.printing, m.screen.printedAt = false, time.Now()
	case ended:
		m.err = msg.err
		m.leave()
	}
	return m, tea.Batch(cmd, m.next())
}

// resize also opens the chat, once the first size is known.
func (m *model) resize(width, height int) tea.Cmd {
	if m.screen.width == 0 {
		m.screen.width, m.screen.height = width, height
		m.recall()
		return m.listen
	}
	for _, a := range m.answers {
		a.live = nil
	}
	return m.screen.resize(width, height)
}

// next starts whatever the state calls for and is not under way.
func (m *model) next() tea.Cmd {
	if m.screen.width == 0 {
		return nil
	} else if m.gone() {
		return tea.Quit
	}
	cmds := []tea.Cmd{m.screen.flush()}
	if m.stale && !m.fetching {
		m.stale, m.fetching = false, true
		cmds = append(cmds, m.fetch)
	}
	if len(m.answers) > 0 && !m.ticking {
		m.ticking = true
		cmds = append(cmds, tea.Tick(spinnerStep, func(time.Time) tea.Msg { return ticked{} }))
	}
	return tea.Batch(cmds...)
}

// leave prints what has come of the answers, after which the program ends.
func (m *model) leave() {
	for _, a := range m.answers {
		m.settle(a, len(a.text))
	}
	m.answers, m.leaving = nil, true
}

func (m *model) gone() bool { return m.leaving && !m.screen.printing && len(m.screen.queue) == 0 }
