package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"claw/e2e/rig"
	"claw/internal/feature/hass/hasstest"
	"claw/internal/job"
	"claw/internal/protocol"
)

const hassConfiguration = `
api:
websocket_api:
config:
onboarding:
recorder: {commit_interval: 0}
history:
demo:
group:
  outside: {entities: [light.bed_light, cover.garage_door]}
cover:
  - {platform: group, name: Everything, entities: [cover.kitchen_window, cover.garage_door]}
scene:
  - {name: Welcome, entities: {light.bed_light: "on", lock.front_door: unlocked}}
  - {name: Cosy, entities: {light.kitchen_lights: "on"}}
script:
  bright:
    sequence:
      - {action: light.turn_on, target: {entity_id: light.kitchen_lights}}
      - {scene: scene.cosy}
  let_in:
    sequence:
      - if: "{{ true }}"
        then: [{repeat: {count: 1, sequence: [{action: lock.unlock, target: {entity_id: lock.front_door}}]}}]
  indirect:
    sequence: [{action: script.let_in}]
  templated:
    sequence: [{action: homeassistant.toggle, target: {entity_id: "{{ what }}"}}]
automation:
  - alias: Arrive
    triggers: [{trigger: event, event_type: never}]
    actions: [{action: cover.open_cover, target: {entity_id: cover.garage_door}}]
`

// A realHass is Home Assistant itself, with its demo devices, on loopback.
type realHass struct {
	t               *testing.T
	dir, url, token string
	cmd             *exec.Cmd
	log             rig.Output
}

func newRealHass(t *testing.T) *realHass {
	port := rig.FreePort(t)
	h := &realHass{t: t, dir: t.TempDir(), url: fmt.Sprint("http://127.0.0.1:", port)}
	// An address in configuration.yaml would only be on trial, with all interfaces to fall back to.
	rig.Must(t, cmp.Or(os.Mkdir(filepath.Join(h.dir, ".storage"), 0o700),
		os.WriteFile(filepath.Join(h.dir, ".storage", "http"), fmt.Appendf(nil, `{"version":1,"key":"http","data":{"server_host":["127.0.0.1"],"server_port":%d}}`, port), 0o600),
		os.WriteFile(filepath.Join(h.dir, "configuration.yaml"), []byte(hassConfiguration), 0o600)))
	h.start()
	t.Cleanup(func() {
		if h.stop(syscall.SIGKILL); t.Failed() {
			t.Logf("Home Assistant's log:\n%s", h.log.String())
		}
	})
	rig.Eventually(t, "Home Assistant can be onboarded", func() bool { return h.ok("/api/onboarding") })

	var granted struct {
		Code  string `json:"auth_code"`
		Token string `json:"access_token"`
	}
	post := func(path, kind, body string) {
		response, err := http.Post(h.url+path, kind, strings.NewReader(body))
		rig.Must(t, err)
		defer response.Body.Close()
		rig.Must(t, json.NewDecoder(response.Body).Decode(&granted))
	}
	post("/api/onboarding/users", "application/json", fmt.Sprintf(`{"client_id":%q,"name":"A","username":"a","password":"a","language":"en"}`, h.url+"/"))
	post("/auth/token", "application/x-www-form-urlencoded", url.Values{"grant_type": {"authorization_code"}, "code": {granted.Code}, "client_id": {h.url + "/"}}.Encode())
	h.token = granted.Token
	h.awaitRunning()
	return h
}

func (h *realHass) start() {
	h.cmd = exec.Command(rig.Need(h.t, "hass-headless"), "--skip-pip", "--config", h.dir)
	h.cmd.Stdout, h.cmd.Stderr = &h.log, &h.log
	rig.Must(h.t, h.cmd.Start())
}

func (h *realHass) stop(signal os.Signal) {
	_ = h.cmd.Process.Signal(signal)
	_ = h.cmd.Wait()
}

func (h *realHass) ok(path string) bool {
	response, err := http.Get(h.url + path)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (h *realHass) awaitRunning() {
	rig.Eventually(h.t, "Home Assistant runs", func() bool { return h.ok("/api/onboarding") })
	rig.Eventually(h.t, "Home Assistant has started", func() bool { return h.command(`"type":"get_config"`)["state"] == "RUNNING" })
}

// command sends the fields of one command, as another client of the home would.
func (h *realHass) command(fields string) map[string]any {
	h.t.Helper()
	ctx := rig.Context(h.t)
	conn, _, err := websocket.Dial(ctx, h.url+"/api/websocket", nil) //nolint:bodyclose // Dial does
	rig.Must(h.t, err)
	defer conn.CloseNow() //nolint:errcheck // all has been read
	var answer struct {
		Success bool
		Result  map[string]any
		Error   any
	}
	rig.Must(h.t, wsjson.Read(ctx, conn, &answer))
	for _, message := range []string{`{"type":"auth","access_token":"` + h.token + `"}`, `{"id":1,` + fields + `}`} {
		rig.Must(h.t, cmp.Or(conn.Write(ctx, websocket.MessageText, []byte(message)), wsjson.Read(ctx, conn, &answer)))
	}
	if !answer.Success {
		h.t.Fatalf("%s: %v", fields, answer.Error)
	}
	return answer.Result
}

func (h *realHass) call(domain, service, entity string) {
	h.t.Helper()
	h.command(fmt.Sprintf(`"type":"call_service","domain":%q,"service":%q,"target":{"entity_id":%q}`, domain, service, entity))
}

func TestARealHomeAssistant(t *testing.T) {
	t.Parallel()
	home := newRealHass(t)
	device := func(entity string) any {
		return home.command(`"type":"config/entity_registry/get","entity_id":"` + entity + `"`)["device_id"]
	}
	home.command(`"type":"config/area_registry/create","name":"Yard"`)
	home.command(fmt.Sprintf(`"type":"config/device_registry/update","device_id":%q,"area_id":"yard"`, device("cover.garage_door")))
	home.command(fmt.Sprintf(`"type":"config/device_registry/update","device_id":%q,"area_id":"bedroom"`, device("light.bed_light")))
	// Scripts as the editor saves them: each names a device, and a hidden entity of it by the registry's id.
	scripts := "script devices:\n"
	for name, id := range map[string]string{"gate": "cover.front_gate", "hall": "cover.hall_window"} {
		home.command(`"type":"config/entity_registry/update","hidden_by":"user","entity_id":"` + id + `"`)
		entry := home.command(`"type":"config/entity_registry/get","entity_id":"` + id + `"`)
		scripts += fmt.Sprintf("  %s: {sequence: [{domain: cover, type: open, device_id: %q, entity_id: %q}]}\n", name, entry["device_id"], entry["id"])
	}
	rig.Must(t, os.WriteFile(filepath.Join(home.dir, "configuration.yaml"), []byte(hassConfiguration+scripts), 0o600))
	home.command(`"type":"call_service","domain":"script","service":"reload"`)
	model := free(newModel(t, reporting))
	g := rig.Start(t, model+hasstest.Config(home.url, home.token))
	console := g.Console()
	tool := func(args string) string { return console.Ask("call hass " + args) }

	t.Log("the tool finds, reads and switches")
	rig.Contains(t, tool(`{"action":"find","query":"yard"}`), "Garage Door (cover.garage_door): closed, in Yard")
	rig.Contains(t, tool(`{"action":"find","query":"Bedroom lights"}`), "Bed Light (light.bed_light): off, in Bedroom")
	rig.Contains(t, tool(`{"action":"call","service":"light.turn_on","entity":"light.bed_light","data":{"brightness":77}}`), "Called light.turn_on.")
	rig.Eventually(t, "the light is on", func() bool {
		state := console.Ask("tool hass action=state entity=light.bed_light")
		return strings.Contains(state, "(light.bed_light): on since") && strings.Contains(state, `"brightness":77`)
	})
	rig.Eventually(t, "that is history", func() bool {
		return strings.HasSuffix(console.Ask("tool hass action=history entity=light.bed_light hours=1"), " on")
	})
	rig.Contains(t, tool(`{"action":"call","service":"weather.get_forecasts","entity":"weather.demo_weather_south","data":{"type":"daily"}}`), `"forecast":[`)
	rig.Contains(t, tool(`{"action":"call","service":"light.turn_on","entity":"light.nowhere"}`), `there is no entity "light.nowhere"`)
	rig.Contains(t, tool(`{"action":"call","service":"light.dance","entity":"light.bed_light"}`), "light.dance not found")
	rig.Contains(t, console.Ask("/hass info"), "light 6")

	t.Log("whatever could let someone in waits for the owner")
	call := func(service, data string) string {
		return fmt.Sprintf(`tool hass action=call service=%s data=%q`, service, data)
	}
	for _, c := range [][3]string{
		{"lock.unlock", `{"entity_id":"lock.front_door"}`, "unlock Front Door"},
		{"Lock.Open", `{"entity_id":["LOCK.Openable_Lock"]}`, "unlock Openable Lock"},
		{"lock.unlock", `{"entity_id":"all"}`, "unlock"},
		{"alarm_control_panel.alarm_disarm", `{"entity_id":"alarm_control_panel.security","code":"1234"}`, "disarm Security"},
		{"cover.toggle", `{"entity_id":"cover.kitchen_window, cover.garage_door"}`, "open Garage Door"},
		{"cover.open_cover", `{"area_id":"yard"}`, "open Garage Door"},
		{"cover.open_cover", fmt.Sprintf(`{"device_id":[%q]}`, device("cover.garage_door")), "open Garage Door"},
		{"cover.set_cover_position", `{"entity_id":"cover.everything","position":50}`, "open Garage Door"},
		{"homeassistant.toggle", `{"entity_id":"group.outside"}`, "open Garage Door"},
		{"homeassistant.turn_on", `{"entity_id":"script.let_in"}`, "unlock Front Door"},
		{"scene.turn_on", `{"entity_id":"scene.welcome"}`, "unlock Front Door"},
		{"scene.apply", `{"entities":{"lock.front_door":"unlocked"}}`, "unlock Front Door"},
		{"script.indirect", `{}`, "unlock Front Door"},
		{"script.gate", `{}`, "open Front Gate"},
		{"script.templated", `{"what":"cover.garage_door"}`, "cannot tell"},
		{"automation.trigger", `{"entity_id":"automation.arrive"}`, "open Garage Door"},
		{"conversation.process", `{"text":"unlock the front door"}`, "cannot tell"},
	} {
		id := console.Send(call(c[0], c[1]))
		question := console.Take(func(f protocol.Frame) bool { return f.Type == protocol.Log || f.ID == id && f.Ends() })
		rig.Contains(t, c[0]+" "+question.Message+question.Content, c[2], "/approve")
		console.Ask("/deny")
		rig.Contains(t, console.Answer(id), "the user said no")
	}
	rig.Contains(t, tool(`{"action":"state","entity":"lock.front_door,cover.garage_door"}`), ": locked since", ": closed since")
	for _, c := range [][2]string{
		{"lock.lock", `{"entity_id":"lock.front_door"}`},
		{"cover.close_cover", `{"entity_id":"cover.garage_door"}`},
		{"cover.open_cover", `{"entity_id":"cover.kitchen_window"}`},
		{"homeassistant.turn_on", `{"area_id":"bedroom"}`},
		{"scene.turn_on", `{"entity_id":"scene.cosy"}`},
		{"script.bright", `{}`},
		{"script.hall", `{}`},
		{"alarm_control_panel.alarm_arm_away", `{"entity_id":"alarm_control_panel.security","code":"1234"}`},
	} {
		rig.Contains(t, console.Ask(call(c[0], c[1])), "[OK]")
	}
	id := console.Send(`call hass {"action":"call","service":"lock.unlock","entity":"lock.front_door"}`)
	console.Notice()
	console.Ask("/approve")
	rig.Contains(t, console.Answer(id), "(lock.front_door): unlock")

	t.Log("a change wakes the agent, also after each of the two has restarted")
	rig.Contains(t, tool(`{"action":"subscribe","entity":"light.ceiling*","prompt":"Watch the ceiling.","cooldown":0,"to":"off"}`), "Subscribed. 1: light.ceiling*")
	woken := func() {
		t.Helper()
		home.call("light", "turn_off", "light.ceiling_lights")
		rig.Contains(t, notice(console), "Home subscription 1:", "Watch the ceiling.", "Ceiling Lights (light.ceiling_lights) changed from on to off")
		home.call("light", "turn_on", "light.ceiling_lights")
	}
	woken()
	home.stop(syscall.SIGTERM)
	awaitHass(t, console, "State: disconnected")
	home.start()
	home.awaitRunning()
	awaitHass(t, console, "State: connected")
	woken()
	g.Stop()
	console = g.Start().Console()
	awaitHass(t, console, "Run by this gateway: 1")
	awaitHass(t, console, "State: connected")
	woken()

	t.Log("what came and went while Claw was down is found in the history")
	const office = "light.office_rgbw_lights"
	rig.Contains(t, console.Ask("tool hass action=subscribe to=off entity="+office), "Subscribed. 2")
	g.Stop()
	home.call("light", "turn_off", office)
	home.call("light", "turn_on", office)
	rig.Eventually(t, "that is recorded", func() bool {
		since := time.Now().Add(-time.Hour).Format(time.RFC3339)
		return strings.Contains(fmt.Sprint(home.command(fmt.Sprintf(`"type":"history/history_during_period","entity_ids":[%q],"start_time":%q`, office, since))), "s:off")
	})
	late := func(task job.Task) bool {
		return strings.Contains(task.Result, office+") changed from on to off, and is on by now")
	}
	g.Start()
	rig.Eventually(t, "it is reported", func() bool { return slices.ContainsFunc(tasksOf(t, g.Owner(), ""), late) })

	t.Log("a wrong token is named as the cause")
	rig.Contains(t, rig.Start(t, model+hasstest.Config(home.url, "wrong")).Ask("tool hass action=find"), "refused the access token", "[hass].token")
}
