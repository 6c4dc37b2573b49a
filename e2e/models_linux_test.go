package e2e

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// watchOpens returns a function that reports whether any process has opened a file since it was last asked.
func watchOpens(t *testing.T, path string) (opened func() bool) {
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	rig.Must(t, err)
	t.Cleanup(func() { _ = unix.Close(events) })
	_, err = unix.InotifyAddWatch(events, path, unix.IN_OPEN)
	rig.Must(t, err)
	return func() bool {
		_, err := unix.Read(events, make([]byte, 4096))
		return err == nil
	}
}

func TestCompactReportsTheSummaryThatItWaitedFor(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if len(r.Tools) == 0 {
			return modeltest.Reply{Text: "notes", Gate: release}
		}
		return modeltest.Text("ok")
	}, modeltest.Window(100_000))
	g := rig.Start(t, free(model))
	standing := cliFile(t, g.Workspace(), "AGENTS.md", "")
	conversation := rig.Open(t, g.Owner(), nil)
	for range 2 {
		conversation.Ask(strings.Repeat("filler words ", 10_500))
	}
	rig.Eventually(t, "a summary is under way", func() bool { return len(model.Requests()) == 3 })
	opened := watchOpens(t, standing)
	id := conversation.Send("/compact")
	// Only from then on does it wait for this summary: one that ends sooner leaves it nothing to do.
	rig.Eventually(t, "/compact has read the log, and goes on to the prompt's files", opened)
	close(release)
	rig.Contains(t, conversation.Answer(id), "Compaction completed!", "Summary source: LLM")
}
