package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
)

// tuiOpen returns a terminal whose interface is ready for keys.
func tuiOpen(g *rig.Gateway, columns, rows int, env ...string) *rig.Terminal {
	term := g.Terminal(columns, rows, env...)
	term.Wait("❯", "$")
	return term
}

// tuiIdle waits for the parts and for the end of all work, and wants each part exactly once.
func tuiIdle(t *testing.T, term *rig.Terminal, parts ...string) string {
	t.Helper()
	rig.Eventually(t, "the terminal is idle", func() bool { return !strings.Contains(term.Wait(parts...), "Esc stops") })
	text := term.Wait(parts...)
	for _, part := range parts {
		if n := strings.Count(text, part); n != 1 {
			t.Fatalf("%q shows %d times", part, n)
		}
	}
	return text
}

func TestTerminalFirstStartAsksForAKeyAndExitStopsTheGateway(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "")
	term := g.Terminal(120, 30)
	term.Wait("press Enter to skip")
	term.Say("")
	term.Wait("/#link=", "❯", "No model yet")
	term.Say("exit")
	rig.Lacks(t, term.Wait("/#link=", "Goodbye!", "exit status 0"), "❯")
	if response, err := http.Get(g.URL + "/health"); err == nil {
		response.Body.Close()
		t.Error("the gateway still runs")
	}
}

func TestTerminalFirstStartEndsAtASignal(t *testing.T) {
	t.Parallel()
	term := rig.New(t, "").Terminal(120, 30)
	term.Wait("press Enter to skip")
	shell := strings.TrimSpace(term.Tmux("display-message", "-p", "#{pane_pid}"))
	claw, err := exec.Command(rig.Need(t, "pgrep"), "-P", shell).Output()
	rig.Must(t, err)
	rig.Must(t, exec.Command("sh", "-c", "kill "+string(claw)).Run())
	term.Wait("exit status 130")
}

func TestTerminalFirstStartKeepsAKeyOutOfSightAndOutOfConfigToml(t *testing.T) {
	t.Parallel()
	const key = "sk-ant-api03-made-up-for-this-test"
	g := rig.New(t, "")
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(g.Home, name))
		rig.Must(t, err)
		return string(content)
	}
	before, closed := read("config.toml"), fmt.Sprint("HTTPS_PROXY=http://127.0.0.1:", rig.FreePort(t))
	term := g.Terminal(120, 30, closed)
	term.Wait("press Enter to skip")
	term.Say("no key")
	term.Wait("docs/models.md.\nPaste")
	term.Say(" " + key + " ")
	term.Wait("Using claude", "❯", "today")
	term.Press("C-d")
	rig.Lacks(t, term.Wait("exit status 0")+read("claw.log"), key)
	if rig.Contains(t, read(config.SavedName), key); read("config.toml") != before {
		t.Error("config.toml was changed")
	}
	rig.Lacks(t, tuiOpen(g, 120, 30, closed).Wait("claude"), "Paste")
}

func TestTerminalStreamsMarkdownIntoTheScrollback(t *testing.T) {
	t.Parallel()
	var code strings.Builder
	for i := range 100 {
		fmt.Fprintf(&code, "step %d\n", i)
	}
	gate, open := context.WithCancel(t.Context())
	server := newModel(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{
			Text:  "A **bold** start.\n\n| City | km |\n|---|--:|\n| 東京 | 9 |\n\n```go\n" + code.String() + "```\n\n\x1b]2;taken\a&#27;[2J\x1b[31mThe end.",
			Usage: chat.Usage{Input: 50_000, Output: 1},
			Pace: func(word int) {
				if word == 40 {
					<-gate.Done()
				}
			},
		}
	})
	g := rig.Start(t, server.Config("main", "openai")+"price_in = 1.0\nprice_out = 0.0\n")
	term := tuiOpen(g, 80, 20)
	term.Say("go on")
	term.Wait("A bold start.", "step 28", "Esc stops")
	open()
	tuiIdle(t, term, "› go on", "A bold start.", "東京   9", code.String(), "The end.", "$0.05 of $10.00 today")
	styled := term.Tmux("capture-pane", "-p", "-e", "-S", "-")
	rig.Contains(t, styled, "\x1b[1mbold", "\x1b[36m")
	rig.Lacks(t, styled, "\x1b[31m")
	rig.Lacks(t, term.Tmux("display-message", "-p", "#{pane_title}"), "taken")
}

func TestTerminalEditsPastesRecallsAndCompletes(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	term := tuiOpen(g, 80, 24, "NO_COLOR=1")
	term.Type("first")
	term.Press("M-Enter")
	term.Tmux("set-buffer", "second\nthird 👍🏽", ";", "paste-buffer", "-p")
	term.Press("BSpace", "`x`", "Enter")
	tuiIdle(t, term, "› first\n  second\n  third `x`\n", "echo: first\nsecond\nthird `x`\n")
	term.Press("Up", "C-w", "again", "Enter")
	tuiIdle(t, term, "echo: first\nsecond\nthird again\n")
	term.Type("/stat")
	term.Press("Tab", "Enter")
	term.Wait("Uptime:")
	rig.Eventually(t, "the cursor is back at the prompt", func() bool { return term.Tmux("display-message", "-p", "#{cursor_x}") == "2\n" })
	if styled := term.Tmux("capture-pane", "-p", "-e", "-S", "-"); regexp.MustCompile(`[\[;][349][0-8][;m]`).MatchString(styled) {
		t.Errorf("colour despite NO_COLOR: %q", styled)
	}
	term.Press("C-d")
	term.Wait("exit status 0")

	// The gateway was not the terminal's own, and the conversation is still there.
	tuiIdle(t, tuiOpen(g, 80, 24), "echo: first\nsecond\nthird again\n")
}

func TestTerminalSurvivesResizingAndStopsAtEsc(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "Settled.\n\nOpening " + strings.Repeat("word ", 30) + "closing", Hang: true}
	})))
	term := tuiOpen(g, 100, 30)
	term.Say("/help")
	term.Wait("Anything else")
	term.Say("speak")
	term.Wait("closing", "Settled.")
	for range 3 { // until the foot is at rest, but for its spinner
		before := term.Text()
		rig.Eventually(t, "the spinner turns", func() bool { return term.Text() != before })
	}
	term.Tmux("resize-window", "-x", "30", "-y", "30")
	term.Wait("\nOpening word word word word\n")
	term.Tmux("resize-window", "-x", "60", "-y", "20")
	term.Wait("\nOpening " + strings.Repeat("word ", 9) + "word\n")
	term.Press("Escape")
	tuiIdle(t, term, "› speak", "Settled.", "Opening", "closing", "Stopped.", "❯")
}

func TestTerminalShowsToolsApprovalsAndAlerts(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "note.txt"), []byte("milk"), 0o600))
	term := tuiOpen(g, 100, 30)
	term.Say(`call read {"path":"note.txt"}`)
	tuiIdle(t, term, "✓ read note.txt", "result: ")
	term.Say(`call schedule {"action":"create","when":"in 1s","prompt":"dinner","alert":true}`)
	term.Wait("? Set up an alert", "Tab chooses")

	// The question outlasts the terminal that it was put to.
	term.Press("C-d")
	term.Wait("exit status 0")
	term = tuiOpen(g, 100, 30)
	term.Wait("Tab chooses")
	term.Press("Enter", "Tab", "Enter")
	rig.Lacks(t, tuiIdle(t, term, "? Set up an alert", "Approved.", "▲ [ALERT]", "echo: dinner", "result: Created"), "Tab chooses")
}

func TestTerminalShowsAnAnswerOnceAcrossARestartOfTheGateway(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	g := rig.Start(t, free(newModel(t, func(modeltest.Request) modeltest.Reply {
		if asked.Add(1) == 1 {
			return modeltest.Reply{Text: "Before.\n\nDuring it", Hang: true}
		}
		return modeltest.Text("Before.\n\nDuring it all.\n\nAfter.")
	})))
	term := tuiOpen(g, 80, 24)
	term.Say("speak")
	term.Wait("During")
	g.Kill()
	term.Wait("Reconnecting")
	g.Start()
	rig.Lacks(t, tuiIdle(t, term, "Before.", "During it all.", "After."), "Reconnecting")
}

func TestTerminalShowsAnAnswerThatCameWhileAwayOnce(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	g := rig.Start(t, free(newModel(t, func(r modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "About " + said(r) + ".", Gate: gate}
	})))
	term := tuiOpen(g, 80, 24)
	console := rig.Open(t, g.Owner(), url.Values{"console": {"1"}})
	console.Send("tea")
	term.Wait("› tea", "Esc stops") // written elsewhere
	console.Close()
	term.Press("C-d")
	term.Wait("exit status 0")
	close(gate)
	rig.Eventually(t, "the answer is stored", func() bool {
		var page protocol.Transcript
		rig.Must(t, g.Owner().Do(t.Context(), http.MethodGet, "/sessions/console/messages", nil, &page))
		return len(page.Messages) == 2
	})
	term = tuiOpen(g, 80, 24)
	term.Say("cake")
	tuiIdle(t, term, "About tea.", "About cake.")
}

func TestTerminalReachesARemoteGateway(t *testing.T) {
	t.Parallel()
	remote, here := rig.Start(t, free(newModel(t, obedient))), rig.New(t, "")
	remote.Console().Ask("the owner's secret")
	term := tuiOpen(here, 80, 24, "CLAW_API_URL="+remote.URL, "CLAW_ACCESS_TOKEN="+remote.AddUser("Bob", chat.Member).Token)
	term.Say("hello")
	rig.Lacks(t, tuiIdle(t, term, remote.URL, "echo: hello"), "secret")
	term.Say("exit")
	term.Wait("exit status 0")
	rig.Contains(t, remote.Ask("still there"), "echo: still there")
	if _, err := os.Stat(filepath.Join(here.Home, "claw.db")); err == nil {
		t.Error("a gateway was started here")
	}
}

func TestTerminalStartsTheGatewayThatTheEnvironmentNames(t *testing.T) {
	t.Parallel()
	g := rig.New(t, free(newModel(t, obedient)))
	term := tuiOpen(g, 80, 24, "CLAW_API_URL="+g.URL)
	term.Say("exit")
	term.Wait("exit status 0")
}

func TestTerminalSaysWhyLeavingItsOwnGatewayTakesAWhile(t *testing.T) {
	t.Parallel()
	gate, open := context.WithCancel(t.Context())
	defer open()
	g := rig.New(t, free(newModel(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "Begun and not yet done", Pace: func(word int) {
			if word == 3 {
				<-gate.Done()
			}
		}}
	})))
	term := tuiOpen(g, 80, 24)
	term.Say("speak")
	term.Wait("Begun")
	term.Press("C-d")
	term.Wait("work in progress")
	open()
	term.Wait("exit status 0")
}

func TestDumbTerminalGetsThePlainConsole(t *testing.T) {
	t.Parallel()
	term := rig.Start(t, free(newModel(t, obedient))).Terminal(80, 24, "TERM=dumb")
	term.Wait("\n>")
	term.Say("**hello**")
	rig.Lacks(t, term.Wait("echo: **hello**"), "❯")
}

func TestTerminalNamesAnAttachedCodingAgentInPlaceOfTheModel(t *testing.T) {
	t.Parallel()
	term := tuiOpen(rig.Start(t, free(newModel(t, obedient))+acpDrivers(t, "")), 120, 30)
	term.Say("/acp attach --cwd " + t.TempDir())
	rig.Lacks(t, term.Wait("plain is attached"), "main · context")
	term.Say("/acp detach")
	term.Wait("main · context")
}
