package e2e

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// The model is free, since a paid call's reservation would sync all that came before it.
// CLAW_TEST_KILLS and CLAW_TEST_SEED make a longer or another run.
func TestNothingIsLostOrDoneTwiceAcrossPowerCuts(t *testing.T) {
	t.Parallel()
	model := newModel(t, tallying, modeltest.Forget(), modeltest.Window(1_000_000))
	tg, config := withTelegram(t)
	g := rig.NewOn(t, "", "")
	volume := rig.NewVolume(t, g.Home)
	g.Configure(free(model) + strings.Replace(config, "owners = [1000]", "owners = [1000, 2000]", 1))
	g.Start()
	tr := &traffic{t: t, workspace: g.Workspace(), gap: 15 * time.Millisecond}
	tr.add(telegramTalker(tg, 1000))
	tr.add(telegramTalker(tg, 2000))
	volume.Sync()

	random := rand.New(rand.NewPCG(uint64(fromEnv("CLAW_TEST_SEED", 1)), 0))
	tr.during(func() {
		for range fromEnv("CLAW_TEST_KILLS", 20) {
			tr.talkers[0].awaitReply(t)
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			g.Kill()
			volume.Cut()
			tr.crashed()
			g.Start()
		}
	})
	tr.check()
	checkIntegrity(t, g)
}
