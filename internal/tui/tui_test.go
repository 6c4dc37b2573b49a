package tui

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"claw/internal/chat"
	"claw/internal/proptest"
	"claw/internal/protocol"
)

// A recorder keeps what is sent. The id of a message is its number.
type recorder struct{ sent []string }

func (r *recorder) Send(content string) (string, error) {
	r.sent = append(r.sent, content)
	return strconv.Itoa(len(r.sent)), nil
}

func (r *recorder) Stop() {}

// open returns a model whose prints stay in the queue.
func open(width, height int) (*model, *recorder) {
	r := new(recorder)
	m := newModel(r, "Claw", []protocol.Command{{Name: "compact"}, {Name: "clear"}, {Name: "cleartool"}}, protocol.Transcript{}, true)
	m.screen.printing = true
	m.Update(tea.WindowSizeMsg{Width: width, Height: height})
	m.screen.queue = nil
	return m, r
}

func (m *model) scrollback() string { return ansi.Strip(strings.Join(m.screen.queue, "\n")) }

func (m *model) update(msgs ...tea.Msg) {
	for _, msg := range msgs {
		m.Update(msg)
	}
}

func key(code rune) tea.Msg     { return tea.KeyPressMsg{Code: code} }
func paste(text string) tea.Msg { return tea.PasteMsg{Content: text} }
func wrote(text string) tea.Msg { return protocol.Frame{Type: protocol.Text, ID: "1", Content: text} }
func complete() tea.Msg         { return protocol.Frame{Type: protocol.Complete, ID: "1"} }
func rewound() tea.Msg {
	return protocol.Frame{Type: protocol.Warning, ID: "1", Code: protocol.CodeRewound}
}

func asking(id string) fetched {
	buttons := []chat.Button{{Label: "Approve", Command: "/approve " + id}, {Label: "Deny", Command: "/deny " + id}}
	return fetched{ok: true, latest: protocol.Transcript{Questions: []protocol.Question{{Text: "May I?", Buttons: buttons}}}}
}

func TestAnAnswerReadsTheSameHoweverItArrives(t *testing.T) {
	blocks := rapid.SampledFrom([]string{
		"Some **bold** words that fill more than a line.", "# Title", "```sh\na\n\n# b\n```", "- a\n- b\n\n  more", "> quoted\n> twice",
		"| a | b |\n|---|---|\n| 1 | 世界 |", "Steps:\n1. one\n   ```\n   x\n\n   ```\n2. two",
	})
	proptest.Check(t, func(t *rapid.T) {
		answer := []rune(strings.Join(rapid.SliceOfNDistinct(blocks, 1, 6, rapid.ID).Draw(t, "blocks"), "\n\n"))
		m, _ := open(30, 20)
		stream := func(text []rune) {
			for piece := range slices.Chunk(text, rapid.IntRange(1, 20).Draw(t, "piece")) {
				m.Update(wrote(string(piece)))
			}
		}
		for _, reach := range rapid.SliceOfN(rapid.IntRange(0, len(answer)), 0, 2).Draw(t, "failed streams") {
			stream(answer[:reach])
			m.Update(rewound())
		}
		stream(answer)
		m.Update(complete())
		if want := "\n" + ansi.Strip(strings.Join(m.render(string(answer), false), "\n")); m.scrollback() != want {
			t.Fatalf("printed\n%s\nwant\n%s", m.scrollback(), want)
		}
	})
}

func TestARetriedAnswerReplacesTheFailedOne(t *testing.T) {
	for retry, want := range map[string]string{
		"One.\n\nOther.": "\nOne.\n\nOther.",
		"One.\n\nTwo":    "\nOne.\n\nTwo",
		"Other.":         "\nOne.\n\n↻ The answer broke off, and starts again.\n\nOther.",
	} {
		m, _ := open(80, 20)
		if m.update(wrote("One.\n\nTwo and"), rewound(), wrote(retry), complete()); m.scrollback() != want {
			t.Errorf("printed %q, want %q", m.scrollback(), want)
		}
	}
}

func TestNoFieldOfAFrameReachesTheTerminalAsAnEscapeSequence(t *testing.T) {
	const evil = "x\x1b[2J\u009b2J\x1b]52;c;eA==\x1b\\"
	m, _ := open(200, 40)
	question := asking(evil)
	question.status = protocol.SessionStatus{Provider: evil, Model: evil}
	m.update(question, paste(evil), wrote(evil),
		protocol.Frame{Type: protocol.Status, Stage: "tool_began", Tool: evil, Detail: `{"a":"\u001b[2J"}`},
		protocol.Frame{Type: protocol.Status, Stage: "tool_failed", CallID: "other", Tool: evil, Detail: evil},
		protocol.Frame{Type: protocol.Log, Level: "alert", Message: evil, File: &chat.File{Path: evil}},
		protocol.Frame{Type: protocol.Error, ID: "2", Message: evil})
	shown := m.View().Content + strings.Join(m.screen.queue, "\n")
	if strings.Count(shown, "[2J") < 10 || strings.Contains(shown, "\x1b[2J") || strings.Contains(shown, "\x1b]") || strings.Contains(shown, "\u009b") {
		t.Errorf("shows %q", shown)
	}
}

func TestAMessageFromElsewhereComesBackFromTheHistoryWithoutEscapeSequences(t *testing.T) {
	m, _ := open(80, 20)
	m.update(fetched{latest: protocol.Transcript{Pending: []protocol.Pending{{ID: "x", Message: protocol.Message{Text: "a\x1b]8;;http://x\a\x1b[2J\rb"}}}}}, key(tea.KeyUp))
	if want := "a]8;;http://x[2Jb"; m.editor.text != want {
		t.Errorf("holds %q, want %q", m.editor.text, want)
	}
}

func TestAMessageFromElsewhereLeavesTheDraftWithinReach(t *testing.T) {
	m, _ := open(80, 20)
	m.update(paste("old"), key(tea.KeyEnter), paste("draft"), key(tea.KeyUp))
	m.update(fetched{latest: protocol.Transcript{Pending: []protocol.Pending{{ID: "x", Message: protocol.Message{Text: "other"}}}}}, key(tea.KeyDown))
	if m.editor.text != "draft" {
		t.Errorf("holds %q", m.editor.text)
	}
}

func TestOnlyAChosenButtonAnswersAndOnlyItsOwnQuestion(t *testing.T) {
	m, r := open(80, 20)
	m.update(asking("1"), key(tea.KeyEnter), key(tea.KeyTab), asking("2"), key(tea.KeyEnter), paste("y"), key(tea.KeyTab), key(tea.KeyEnter))
	m.update(key(tea.KeyLeft), key(tea.KeyEnter))
	if want := []string{"y", "/deny 2"}; !slices.Equal(r.sent, want) {
		t.Errorf("sent %q, want %q", r.sent, want)
	}
}

func TestEnterRunsNoCommandThatIsHalfWritten(t *testing.T) {
	m, r := open(80, 20)
	if m.update(paste("/c"), key(tea.KeyEnter)); len(r.sent) > 0 || m.editor.text != "/clear " {
		t.Errorf("sent %q, and holds %q", r.sent, m.editor.text)
	}
	m.editor.set("")
	if m.update(paste("/clear"), key(tea.KeyEnter)); !slices.Equal(r.sent, []string{"/clear"}) {
		t.Errorf("sent %q", r.sent)
	}
}

func TestTooLargeAPasteIsRefusedAndTheDraftKept(t *testing.T) {
	m, _ := open(80, 20)
	if m.update(paste("draft"), paste(strings.Repeat("x", chat.MaxText))); m.editor.text != "draft" || !strings.Contains(m.scrollback(), "256 KiB") {
		t.Errorf("holds %d bytes, and printed %q", len(m.editor.text), m.scrollback())
	}
}

func TestHistoryKeepsTheDraft(t *testing.T) {
	m, _ := open(80, 20)
	m.update(paste("/clear"), key(tea.KeyEnter), paste("one\r\ntwo"), key(tea.KeyEnter), paste("draft"))
	for i, want := range []string{"one\ntwo", "one\ntwo", "/clear", "/clear", "one\ntwo", "draft"} {
		if m.Update(key([]rune{tea.KeyUp, tea.KeyDown}[i/4])); m.editor.text != want {
			t.Fatalf("key %d: holds %q, want %q", i, m.editor.text, want)
		}
	}
}

func TestTheFootFitsAnyTerminalAndHoldsTheCursor(t *testing.T) {
	steps := rapid.SampledFrom([]tea.Msg{
		paste("/c"), paste("some words "), paste("世界"), paste("👨‍👩‍👧"), paste("e\u0301"), paste("\n"), paste("\t"), paste(strings.Repeat("x", 50)),
		key(tea.KeyUp), key(tea.KeyDown), key(tea.KeyLeft), key(tea.KeyRight), key(tea.KeyBackspace), key(tea.KeyDelete), key(tea.KeyHome), key(tea.KeyTab),
		key(tea.KeyEnter), tea.KeyPressMsg{Code: 'w', Mod: tea.ModCtrl}, wrote(strings.Repeat("long", 30) + "\n"), asking("1"), dropped{}, complete(),
	})
	proptest.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(8, 60).Draw(t, "width"), rapid.IntRange(2, 30).Draw(t, "height")
		m, _ := open(width, height)
		for _, step := range rapid.SliceOfN(steps, 10, 60).Draw(t, "steps") {
			m.Update(step)
			view := m.View()
			lines := strings.Split(view.Content, "\n")
			if len(lines)+m.screen.printRows() > height || slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidthWc(line) > width }) ||
				view.Cursor.X >= width || view.Cursor.Y >= len(lines) || !utf8.ValidString(m.editor.text[:m.editor.cursor]) {
				t.Fatalf("cursor at %v in\n%s", view.Cursor.Position, view.Content)
			}
		}
	})
}
