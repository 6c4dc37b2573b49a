package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store/storetest"
	"claw/internal/whatsapp/whatsapptest"
)

// waNoCompanion waits until every companion that ever connected has ended.
func waNoCompanion(t *testing.T, w *rig.WhatsApp) {
	t.Helper()
	for _, pid := range w.State().PIDs {
		rig.Eventually(t, fmt.Sprint("companion ", pid, " has ended"), func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // in a container nobody may collect it
			process, err := os.FindProcess(pid)
			return err != nil || process.Signal(syscall.Signal(0)) != nil || bytes.Contains(stat, []byte(") Z "))
		})
	}
}

func TestWhatsAppLosesNothingWhenEitherProgramIsKilled(t *testing.T) {
	t.Parallel()
	const people, rounds = 8, 8
	var numbers []string
	for n := range people {
		numbers = append(numbers, whatsapptest.Someone(1+n).Number)
	}
	// Messages that wait may be answered together, so the model repeats all that are new.
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		var news string
		for i := len(r.Messages) - 1; i >= 0 && r.Messages[i].Role == "user"; i-- {
			news += r.Messages[i].Text + "\n"
		}
		return modeltest.Text(news)
	})
	w := rig.StartWhatsApp(t, rig.WhatsAppConfig+`members = ["`+strings.Join(numbers, `", "`)+"\"]\n"+free(model)).Link(protocol.WhatsAppBot)
	random := rand.New(rand.NewPCG(8, 8))
	for round := range rounds {
		bystander, before := w.Gateway.Console(), w.State()
		for n := range people {
			w.Say(whatsapptest.Someone(1+n).Private(), fmt.Sprintf("round%dround", round))
		}
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond) // the moment of the kill; any will do
		if round%2 == 0 {
			companion, err := os.FindProcess(before.PIDs[len(before.PIDs)-1])
			rig.Must(t, errors.Join(err, companion.Kill()))
			rig.Contains(t, bystander.Ask("are you there?"), "are you there?")
			if notices := bystander.Pending(); slices.ContainsFunc(notices, func(f protocol.Frame) bool { return strings.Contains(f.Message, "whatsapp") }) {
				t.Fatalf("the console heard %+v", notices)
			}
		} else {
			w.Gateway.Kill()
			waNoCompanion(t, w)
			w.Gateway.Start()
		}
		bystander.Close()
		rig.Eventually(t, "it has connected again", func() bool { return len(w.State().PIDs) > len(before.PIDs) })
	}

	waSettle(t, w)
	for n, number := range numbers {
		w.Say(whatsapptest.Someone(1+n).Private(), "the end")
		heard := rig.Await(t, waPhone{w, whatsapptest.Someone(1 + n)}, "the end")
		for round := range rounds {
			if times := strings.Count(heard, fmt.Sprintf("round%dround", round)); times != 1 {
				t.Errorf("%s got %d answers to round %d", number, times, round)
			}
		}
	}
	w.Gateway.Stop()
	waNoCompanion(t, w)
}

func TestWhatsAppIsLinkedAtAnyGatewayAndMovesWhenOneDies(t *testing.T) {
	t.Parallel()
	me, database := whatsapptest.Someone(0), storetest.PostgresURL(t)
	config := rig.WhatsAppConfig + free(newModel(t, obedient)) + fmt.Sprintf("[storage]\nfiles = %q\n", t.TempDir())
	server := whatsapptest.New(t, me)
	leader := rig.StartWhatsAppOn(t, rig.NewOn(t, database, config), server)
	rig.Eventually(t, "the first runs the channel", func() bool { return strings.Contains(leader.Gateway.Ask("status"), "waiting: ") })
	other := rig.StartWhatsAppOn(t, rig.NewOn(t, database, config), server).Link(protocol.WhatsAppOwn)
	other.Say(me.To(me), "one")
	other.Expect(me.Number, "echo: one")

	leader.Gateway.Kill()
	other.Say(me.To(me), "two")
	other.Expect(me.Number, "echo: two")
	if connections := len(server.State().PIDs); connections != 2 {
		t.Fatalf("%d connections", connections)
	}
}

func TestWhatsAppIsNotToldOfAMessageThatCouldNotBeStored(t *testing.T) {
	w := waBot(t, obedient)
	db := w.Gateway.DB()
	_, err := db.Exec(t.Context(), `ALTER TABLE received RENAME TO away`)
	rig.Must(t, err)
	w.ask(w.owner, "keep me", "cannot store")
	w.ask(w.owner, "channels", "whatsapp")
	_, err = db.Exec(t.Context(), `ALTER TABLE away RENAME TO received`)
	rig.Must(t, err)
	w.Expect(w.owner.Number, "echo: keep me")
}
