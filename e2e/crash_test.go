package e2e

import (
	"context"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/model/modeltest"
)

func TestAnUpdateOfferedAgainIsNotAnsweredAgain(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	tg, config := withTelegram(t)
	g := rig.Start(t, free(model)+config)
	update := tg.Say(tgOwner, "once")
	rig.Contains(t, heard(t, tg, tgOwner), "echo: once")
	g.Stop()
	tg.Offer(update)
	tg.Say(tgOwner, "next")
	g.Start()
	if got := heard(t, tg, tgOwner); got != "echo: next" || len(model.Requests()) != 2 {
		t.Fatalf("got %q after %d requests", got, len(model.Requests()))
	}
}

func TestAConfirmedMessageIsAnsweredAfterAKillOrAStop(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Replies(modeltest.Reply{Hang: true}, modeltest.Reply{Hang: true}, modeltest.Text("at last"), modeltest.Text("next")))
	tg, config := withTelegram(t)
	g := rig.Start(t, "[server]\ndrain = \"50ms\"\n"+free(model)+config)
	tg.Say(tgOwner, "hello")
	for i, end := range []func(){g.Kill, g.Stop} {
		rig.Eventually(t, "the update is confirmed and the model asked", func() bool { return tg.Unconfirmed() == 0 && len(model.Requests()) > i })
		end()
		g.Start()
	}
	rig.Contains(t, heard(t, tg, tgOwner), "at last")
	tg.Say(tgOwner, "and?")
	if got := heard(t, tg, tgOwner); got != "next" || len(model.Requests()[2].Messages) != 1 {
		t.Fatalf("got %q; the model saw %+v", got, model.Requests()[2].Messages)
	}
}

func TestASendInDoubtRepeatsOnceAndNotAtEveryStart(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t)
	g := rig.Start(t, free(newModel(t, obedient))+config)
	tg.Say(tgOwner, "recorded")
	heard(t, tg, tgOwner)
	var held atomic.Bool
	tg.Intercept(func(ctx context.Context, call telegramtest.Call, serve func() *telegramtest.Error) *telegramtest.Error {
		err := serve()
		if call.Method == "sendMessage" && !held.Swap(true) {
			<-ctx.Done()
		}
		return err
	})
	tg.Say(tgOwner, "in doubt")
	heard(t, tg, tgOwner)
	g.Kill()
	g.Start()
	rig.Contains(t, heard(t, tg, tgOwner), "echo: in doubt")
	for range 3 {
		g.Stop()
		g.Start()
	}
	tg.Say(tgOwner, "last")
	rig.Contains(t, heard(t, tg, tgOwner), "echo: last")
}

func TestACommandOfferedAgainIsNeitherRunNorAnsweredAgain(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := modeltest.New(t, modeltest.Replies(modeltest.Reply{Text: "not stopped", Gate: release}))
	tg, config := withTelegram(t)
	g := rig.Start(t, "[server]\ndrain = \"50ms\"\n"+free(model)+config)
	stop, typo := tg.Say(tgOwner, "/stop"), tg.Say(tgOwner, "/stauts")
	rig.Contains(t, heard(t, tg, tgOwner)+heard(t, tg, tgOwner), "Stopped all", "Unknown command")
	tg.Say(tgOwner, "hello")
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	g.Stop()
	tg.Offer(stop)
	tg.Offer(typo)
	tg.Say(tgOwner, "/channels")
	g.Start()
	rig.Contains(t, heard(t, tg, tgOwner), "Active channels")
	close(release)
	rig.Contains(t, heard(t, tg, tgOwner), "not stopped")
}
