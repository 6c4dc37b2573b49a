package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"claw/e2e/rig"
)

func TestPipedConsoleAnswersEachLineAndEnds(t *testing.T) {
	t.Parallel()
	g := rig.New(t, free(newModel(t, obedient)))
	got := g.Run("\ufeffone\r\n\r\ncall write {\"path\":\"a.txt\",\"content\":\"hi\"}\n/stauts\n/etc/hosts is empty")
	want := "echo: one\nresult: Wrote 2 bytes to a.txt\nUnknown command /stauts. Did you mean /status? /help lists them all.\necho: /etc/hosts is empty\n"
	if got.Out != want || got.Code != 0 {
		t.Fatalf("got %+v, want %q", got, want)
	}
	if content, _ := os.ReadFile(filepath.Join(g.Workspace(), "a.txt")); string(content) != "hi" {
		t.Fatalf("a.txt holds %q", content)
	}
}

func TestSendPrintsTheEventsOfOneAnswer(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	result := g.Run("", "send", "hello")
	events := result.Events(t)
	if result.Code != 0 || len(events) != 3 || events[0]["event"] != "session_created" || events[1]["content"] != "echo: hello" ||
		events[2]["event"] != "complete" || events[2]["success"] != true || events[2]["mode"] != "main" {
		t.Fatalf("got %+v", result)
	}
	rig.Contains(t, g.Ask("status"), "Claw Agent v", "Uptime: ", "Session Status\n  Messages: 2\n  Tokens: ", "Compaction Health\n  LLM: available")
	rig.Contains(t, g.Run("two\nexit\nthree\n").Out, "echo: two\nGoodbye!\n")
	rig.Contains(t, g.Ask("still there?"), "echo: still there?")
	g.Stop()
}
