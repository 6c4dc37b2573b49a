package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A Terminal is a tmux of the test's own, in which `claw` runs.
type Terminal struct {
	t      testing.TB
	socket string
	env    []string
}

// Terminal runs `claw` on this home in a terminal, with further variables. When it ends, the terminal says "exit status N".
func (g *Gateway) Terminal(columns, rows int, env ...string) *Terminal {
	g.t.Helper()
	Need(g.t, "tmux")
	dir, err := os.MkdirTemp("", "tmux") // a socket's path is short
	Must(g.t, err)
	term := &Terminal{g.t, filepath.Join(dir, "socket"), append([]string{"LC_ALL=C.UTF-8", "SHELL=/bin/sh"}, g.Env...)}
	g.t.Cleanup(func() {
		if g.t.Failed() {
			g.t.Logf("the terminal:\n%s", term.Text())
		}
		pid := strings.TrimSpace(term.Tmux("display-message", "-p", "#{pane_pid}"))
		_ = exec.Command("sh", "-c", "kill -KILL -"+pid).Run() // claw and its shell
		_ = exec.Command("tmux", "-S", term.socket, "kill-server").Run()
		_ = os.RemoveAll(dir)
	})
	term.Tmux(append([]string{
		"set", "-g", "status", "off", ";", "new-session", "-d", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows),
		"sh", "-c", `env "$@" "$0"; echo "exit status $?"; cat`, Program(g.t, "claw"),
	}, env...)...)
	return term
}

// Tmux runs a command of tmux's.
func (term *Terminal) Tmux(args ...string) string {
	term.t.Helper()
	cmd := exec.Command("tmux", append([]string{"-u", "-f", os.DevNull, "-S", term.socket}, args...)...)
	cmd.Env = term.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		term.t.Fatalf("tmux %s: %v: %s", args[0], err, out)
	}
	return string(out)
}

// Press presses keys, by tmux's names for them.
func (term *Terminal) Press(keys ...string) { term.Tmux(append([]string{"send-keys"}, keys...)...) }

// Type types text.
func (term *Terminal) Type(text string) { term.Press("-l", "--", text) }

// Say types a line and presses Enter.
func (term *Terminal) Say(line string) { term.Type(line + "\r") }

// Text is the scrollback and the screen.
func (term *Terminal) Text() string { return term.Tmux("capture-pane", "-p", "-S", "-") }

// Wait returns Text once it holds all the parts.
func (term *Terminal) Wait(parts ...string) (text string) {
	term.t.Helper()
	Eventually(term.t, "the terminal shows "+strings.Join(parts, " and "), func() bool {
		text = term.Text()
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
	return text
}
