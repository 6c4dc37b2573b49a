package e2e

import (
	"testing"

	"golang.org/x/sys/unix"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

func TestAFullDiskRefusesNewMessagesAndRecovers(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		reply := obedient(r)
		reply.Gate = release
		return reply
	})
	tg, config := withTelegram(t)
	g := rig.NewOn(t, "", free(model)+config).Start()
	limitFiles := func(bytes uint64) {
		rig.Must(t, unix.Prlimit(g.Process().Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	conversation := rig.Open(t, g.Owner(), nil)
	inFlight := conversation.Send("in flight")
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })

	limitFiles(0)
	close(release)
	oneLine(t, conversation.Ask("refused"), "cannot store this message", "disk is full")
	rig.Contains(t, conversation.Ask("/status"), "Session Status")
	tg.Say(tgOwner, "kept by Telegram")
	oneLine(t, heard(t, tg, tgOwner), "disk is full")

	limitFiles(unix.RLIM_INFINITY)
	rig.Contains(t, conversation.Answer(inFlight), "echo: in flight")
	rig.Contains(t, heard(t, tg, tgOwner), "echo: kept by Telegram")
	if len(model.Requests()) != 2 {
		t.Fatalf("the model was asked %d times", len(model.Requests()))
	}
}
