package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/feature/hass/hasstest"
	"claw/internal/model/modeltest"
)

// hassIsDown ends the error for a stand-in that is down. The bare number can also be part of its port.
const hassIsDown = "but got 502"

func awaitHass(t *testing.T, console *rig.Chat, part string) {
	t.Helper()
	rig.Eventually(t, "/hass debug shows "+part, func() bool { return strings.Contains(console.Ask("/hass debug"), part) })
}

// withHass starts a gateway on a stand-in home whose sensor.room is at 20.
func withHass(t *testing.T, config string) (*hasstest.StandIn, *modeltest.Server, *rig.Gateway, *rig.Chat) {
	t.Parallel()
	home, model := hasstest.NewStandIn(t), newModel(t, reporting)
	home.Set("sensor.room", "20")
	g := rig.Start(t, free(model)+hasstest.Config(home.URL, hasstest.Token)+config)
	console := g.Console()
	awaitHass(t, console, "State: connected")
	awaitHass(t, console, "Run by this gateway: 0")
	return home, model, g, console
}

func TestHassReconnectsAndShowsTheOutage(t *testing.T) {
	home, _, _, console := withHass(t, "")
	rig.Contains(t, console.Ask("tool hass action=subscribe entity=sensor.room cooldown=0"), "[OK]")
	home.SetDown(true)
	awaitHass(t, console, hassIsDown)
	rig.Contains(t, console.Ask("/hass"), "State: disconnected for", "Subscriptions: 1", "Last error: ")
	rig.Contains(t, console.Ask("/hass info"), "State: disconnected for")
	rig.Contains(t, console.Ask("tool hass action=state entity=sensor.room"), "[FAIL] hass: no connection to Home Assistant")
	home.Set("sensor.room", "21")
	home.SetDown(false)
	rig.Contains(t, notice(console), "sensor.room changed from 20 to 21")
	home.Set("sensor.room", "22")
	rig.Contains(t, notice(console), "sensor.room changed from 21 to 22")
	rig.Contains(t, console.Ask("/hass"), "State: connected", "Reconnects: 1")
}

func TestHassEventsThatNobodyWatchesCostNothing(t *testing.T) {
	home, model, g, console := withHass(t, "")
	console.Ask("tool hass action=subscribe entity=sensor.room")
	rig.Contains(t, console.Ask("tool hass action=unsubscribe"), "1: sensor.room to any state, cooldown 60s")
	console.Ask("tool hass action=unsubscribe id=1")
	rig.Contains(t, console.Ask("/hass subs"), "No subscriptions.")
	for i := range 500 {
		home.Set("sensor.room", fmt.Sprint(i))
	}
	awaitHass(t, console, "Events received: 500")
	rig.Lacks(t, console.Ask("/hass debug"), "reports at", "taken")
	if len(model.Requests())+len(console.Pending())+len(tasksOf(t, g.Owner(), "")) > 0 {
		t.Fatal("something was woken")
	}
}

func TestAnUnchangedStateStartsNoCooldown(t *testing.T) {
	home, model, _, console := withHass(t, "")
	console.Ask("tool hass action=subscribe entity=sensor.* cooldown=3600")
	for _, state := range []string{"20", "unavailable", "unknown", "20"} {
		home.Set("sensor.room", state)
	}
	awaitHass(t, console, "Events received: 4")
	rig.Lacks(t, console.Ask("/hass debug"), "taken")
	home.Set("sensor.room", "21")
	rig.Contains(t, notice(console), "changed from 20 to 21")
	for i := range 200 {
		home.Set("sensor.room", fmt.Sprint(i))
	}
	awaitHass(t, console, "Events received: 205")
	rig.Contains(t, console.Ask("/hass debug"), "Subscription 1 reports at")
	if n := len(model.Requests()); n != 1 {
		t.Fatalf("%d model calls", n)
	}
}

func TestAHomeThatIsStillStartingWakesNobody(t *testing.T) {
	home, _, _, console := withHass(t, "")
	home.Set("binary_sensor.door", "unavailable")
	awaitHass(t, console, "Events received: 1")
	console.Ask("tool hass action=subscribe entity=binary_sensor.door")
	console.Ask("tool hass action=subscribe entity=binary_sensor.door to=on")
	home.Set("binary_sensor.door", "on")
	awaitHass(t, console, "Events received: 2")
	rig.Contains(t, console.Ask("/hass debug"), "ignored by subscription 1", "taken by subscription 2")
}

func TestChangesThatWaitForACooldownOutliveARestart(t *testing.T) {
	tg, config := withTelegram(t)
	home, _, g, console := withHass(t, config)
	tg.Say(tgOwner, "/tool hass action=subscribe entity=sensor.room cooldown=3600")
	rig.Contains(t, heard(t, tg, tgOwner), "Subscribed")
	home.Set("sensor.room", "21")
	rig.Contains(t, heard(t, tg, tgOwner), "from 20 to 21")
	home.Set("sensor.room", "22")
	awaitHass(t, console, "reports at")
	g.Stop()
	g.Start()
	rig.Eventually(t, "the last change is reported, after any repeat of the first", func() bool {
		return strings.Contains(heard(t, tg, tgOwner), "from 21 to 22")
	})
}

// withLeakSensor has the owner subscribe by Telegram, which can be reached after a restart, to a sensor that has been dry for a day.
func withLeakSensor(t *testing.T) (home *hasstest.StandIn, g *rig.Gateway, next func() string) {
	tg, config := withTelegram(t)
	home, _, g, console := withHass(t, config)
	home.SetAt("binary_sensor.leak", "off", time.Now().Add(-24*time.Hour))
	awaitHass(t, console, "Events received: 1")
	tg.Say(tgOwner, "/tool hass action=subscribe entity=binary_sensor.leak to=on alert=true cooldown=0")
	rig.Contains(t, heard(t, tg, tgOwner), "Subscribed")
	return home, g, func() string {
		alert := heard(t, tg, tgMember)
		netAwaitEmpty(t, g, "outbox") // so that a kill does not repeat it
		return alert
	}
}

func TestAChangeWhileClawIsDownIsReportedLateAndOnce(t *testing.T) {
	home, g, next := withLeakSensor(t)
	g.Kill()
	home.SetAt("binary_sensor.leak", "on", time.Now().Add(-150*time.Minute))
	g.Start()
	rig.Contains(t, next(), "binary_sensor.leak changed from off to on, 2 hours ago")

	g.Kill()
	console := g.Start().Console()
	awaitHass(t, console, "State: connected")
	awaitHass(t, console, "Run by this gateway: 1")
	rig.Lacks(t, console.Ask("/hass debug"), "taken")

	t.Log("that it has dried is remembered, though nobody is told")
	home.Set("binary_sensor.leak", "off")
	awaitHass(t, console, "ignored")
	g.Stop()
	home.Set("binary_sensor.leak", "on")
	g.Start()
	rig.Lacks(t, next(), "hours ago")
}

func TestAChangeThatCameAndWentUnheardIsFoundInTheHistory(t *testing.T) {
	home, g, next := withLeakSensor(t)
	home.KeepHistory()
	leakAndDry := func(ago time.Duration) {
		home.SetAt("binary_sensor.leak", "on", time.Now().Add(-ago))
		home.SetAt("binary_sensor.leak", "off", time.Now().Add(time.Minute-ago))
	}
	home.SetDown(true)
	awaitHass(t, g.Console(), hassIsDown)
	leakAndDry(5 * time.Hour)
	home.Cuts.Store(1)
	home.SetDown(false)
	rig.Contains(t, next(), "changed from off to on, 5 hours ago, and is off by now")
	g.Kill()
	leakAndDry(3 * time.Hour)
	g.Start()
	rig.Contains(t, next(), "changed from off to on, 3 hours ago, and is off by now")
}

func TestAHistoryThatWasNotReadBeforeTheNextStopIsReadAfterIt(t *testing.T) {
	home, _, g, console := withHass(t, "")
	home.KeepHistory()
	home.SetAt("binary_sensor.leak", "off", time.Now().Add(-24*time.Hour))
	home.SetAt("binary_sensor.smoke", "off", time.Now().Add(-24*time.Hour))
	awaitHass(t, console, "Events received: 2")
	console.Ask("tool hass action=subscribe entity=binary_sensor.* to=on alert=true cooldown=0")
	console.Close()
	g.Kill()
	home.SetAt("binary_sensor.leak", "on", time.Now().Add(-5*time.Hour))
	home.SetAt("binary_sensor.leak", "off", time.Now().Add(-4*time.Hour))
	home.Set("binary_sensor.smoke", "on")

	home.Stalls.Store(true)
	console = g.Start().Console()
	awaitHass(t, console, "taken")
	console.Close()
	g.Stop() // which reports the smoke, and so stores states from after the leak
	home.Stalls.Store(false)
	console = g.Start().Console()
	console.Send("/hass")
	rig.Contains(t, notice(console)+notice(console), "binary_sensor.smoke changed from off to on", "binary_sensor.leak changed from off to on, 5 hours ago")
}

func TestALongOutageCostsOneModelCall(t *testing.T) {
	home, model, _, console := withHass(t, "")
	home.KeepHistory()
	const doors = 120
	setAll := func(state string) {
		for i := range doors {
			home.Set(fmt.Sprint("binary_sensor.door_", i), state)
		}
	}
	setAll("off")
	awaitHass(t, console, fmt.Sprint("Events received: ", doors))
	console.Ask("tool hass action=subscribe entity=binary_sensor.* cooldown=0")
	home.SetDown(true)
	awaitHass(t, console, hassIsDown)
	for range 50 {
		setAll("on")
		setAll("off")
	}
	home.SetDown(false)
	rig.Contains(t, notice(console), "in 100 steps", "100 more entities changed")
	rig.Lacks(t, console.Ask("/hass debug"), "reports at")
	if n := len(model.Requests()); n != 1 {
		t.Fatalf("%d model calls", n)
	}
}

func TestASubscriptionWithoutStoredStatesStartsFromThePresent(t *testing.T) {
	home, g, next := withLeakSensor(t)
	_, err := g.DB().Exec(t.Context(), `UPDATE hass_subscriptions SET seen = '{}'`)
	rig.Must(t, err)
	g.Kill()
	home.Set("binary_sensor.leak", "on")
	console := g.Start().Console()
	awaitHass(t, console, "State: connected")
	awaitHass(t, console, "Run by this gateway: 1")
	rig.Lacks(t, console.Ask("/hass debug"), "taken")
	home.Set("binary_sensor.leak", "off")
	home.Set("binary_sensor.leak", "on")
	rig.Contains(t, next(), "changed from off to on")
}

func TestWhatMayBeADoorWaitsForTheOwner(t *testing.T) {
	home, _, _, console := withHass(t, "")
	call := func(entity string) string {
		home.Set(entity, "off")
		rig.Eventually(t, entity+" is known", func() bool { return strings.Contains(console.Ask("tool hass action=state entity="+entity), "[OK]") })
		return "tool hass action=call service=homeassistant.toggle entity=" + entity
	}
	for _, entity := range []string{"cover.einfahrt", "switch.garagentor", "switch.front_gates", "select.alarm_mode"} {
		id := console.Send(call(entity))
		rig.Contains(t, notice(console), entity, "/approve")
		console.Ask("/deny")
		rig.Contains(t, console.Answer(id), "the user said no")
	}
	for _, entity := range []string{"cover.office_blinds", "switch.outdoor_pump", "switch.garage_lights"} {
		rig.Contains(t, console.Ask(call(entity)), "Unknown command") // which is the stand-in's answer to any call
	}
}

func TestAHomeAlertReachesEveryoneWithoutAModel(t *testing.T) {
	tg, config := withTelegram(t)
	home, model, _, console := withHass(t, config)
	console.Ask("tool hass action=subscribe entity=sensor.room to=99 alert=true")
	home.Set("sensor.room", "99")
	rig.Contains(t, heard(t, tg, tgMember), "[ALERT] sensor.room changed from 20 to 99")
	if n := len(model.Requests()); n != 0 {
		t.Fatalf("%d model calls", n)
	}
}

func TestHassIsTheOwnersAndNamesBadInput(t *testing.T) {
	home, _, g, console := withHass(t, "")
	home.Set("binary_sensor.door", "off")
	awaitHass(t, console, "Events received: 1")
	member := rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
	rig.Contains(t, member.Ask("/hass"), "requires tools:hass")
	rig.Contains(t, member.Ask(`call hass {"action":"find"}`), "requires tools:hass")
	for args, cause := range map[string]string{
		"subscribe":                                "entity is required",
		"subscribe entity=sensor.[":                "no entity matches",
		"subscribe entity=sensor.room cooldown=-1": "cooldown is in seconds",
		"subscribe entity=*door to=open":           "binary_sensor.door is only ever on or off",
		"subscribe entity=sensor.room to=>25":      "one exact state",
		"state":                                    "entity is required",
		"history entity=sensor.room hours=-1":      "hours must be",
		"call entity=sensor.room":                  "service is required",
	} {
		rig.Contains(t, console.Ask("tool hass action="+args), "[FAIL]", cause)
	}
	plain := rig.Start(t, "")
	rig.Contains(t, plain.Ask("/hass"), "Home Assistant not configured")
	rig.Contains(t, plain.Ask("tool hass action=find"), "[FAIL]", "Set [hass].url")
}

func TestARefusedHassTokenIsReportedAndNotTriedAgain(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t)
	home := hasstest.NewStandIn(t)
	g := rig.Start(t, config+hasstest.Config(home.URL, "wrong-token"))
	rig.Contains(t, heard(t, tg, tgOwner), "Home Assistant is not connected: it refused the access token")
	rig.Contains(t, g.Ask("/hass"), "disconnected, not retrying")
	if rig.Lacks(t, g.Log.String(), "wrong-token"); home.Logins.Load() != 1 {
		t.Fatalf("%d logins", home.Logins.Load())
	}
}
