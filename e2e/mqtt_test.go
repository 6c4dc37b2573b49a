package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// withMQTT starts a broker, and returns it with the config that makes it the only channel.
func withMQTT(t *testing.T) (*rig.Broker, string) {
	broker := rig.StartBroker(t, "")
	return broker, fmt.Sprintf("[channels]\nactive = [\"mqtt\"]\n[channels.mqtt]\nbroker = %q\n", broker.URL())
}

// mqttPair pairs the topic claw/command/NAME with a code of the owner's.
func mqttPair(t *testing.T, g *rig.Gateway, broker *rig.Broker, name string) *rig.Topics {
	t.Helper()
	g.AwaitChannel("mqtt")
	device := broker.Topics("claw/command/"+name, "claw/response/"+name)
	rig.Tell(t, device, "verify "+rig.After(t, g.Ask("pair"), "code: "), "Device paired successfully!", "guest")
	return device
}

func TestMQTTNameThatAPublisherPicksGivesOnlyAGuestsRights(t *testing.T) {
	t.Parallel()
	broker, config := withMQTT(t)
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+config)
	g.Ask("my secret is swordfish")
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "secret.txt"), []byte("swordfish"), 0o600))
	device := mqttPair(t, g, broker, "Alice")

	for command, want := range map[string]string{
		"tool read path=secret.txt":       "[FAIL] read: Access denied",
		`call read {"path":"secret.txt"}`: "Access denied",
		"/invite Mallory":                 "requires security:invite",
	} {
		broker.Publish("", "-q", "1", "-t", "claw/command/Alice", "-m", command) // a second client
		rig.Await(t, device, want)
	}
	for _, request := range model.Requests()[1:] {
		rig.Lacks(t, fmt.Sprint(request.System, request.Messages), "swordfish")
	}
	rig.Contains(t, g.Ask("devices"), "| MQTT | claw/command/Alice (guest)")
}

func TestMQTTBrokerRulesOfTheManualKeepDevicesApart(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/mqtt.md")
	rig.Must(t, err)
	_, rules, _ := strings.Cut(string(manual), "# /etc/mosquitto/acl\n")
	rules, _, _ = strings.Cut(rules, "```")
	acl, port := filepath.Join(t.TempDir(), "acl"), rig.FreePort(t)
	rig.Must(t, os.WriteFile(acl, []byte(rules), 0o600))
	broker := rig.StartBroker(t, fmt.Sprintf("listener %d 127.0.0.1\npassword_file %s\nacl_file %s", port, mqttPasswords(t, "claw", "kitchen", "garage"), acl))
	g := rig.Start(t, fmt.Sprintf("[channels]\nactive = [\"mqtt\"]\n[channels.mqtt]\nbroker = \"mqtt://127.0.0.1:%d\"\nusername = \"claw\"\npassword = \"sesame\"\n", port))
	g.AwaitChannel("mqtt")
	kitchen := broker.Topics("", "claw/response/kitchen")
	for _, try := range [][2]string{{"garage", "help"}, {"kitchen", "status"}} {
		broker.Publish("", "-p", fmt.Sprint(port), "-u", try[0], "-P", "sesame", "-q", "1", "-t", "claw/command/kitchen", "-m", try[1])
	}
	rig.Lacks(t, rig.Await(t, kitchen, "requires system:status"), "Claw Commands")
}

// mqttPasswords makes a password file in which each user has the password "sesame".
func mqttPasswords(t *testing.T, users ...string) string {
	file := filepath.Join(t.TempDir(), "passwords")
	rig.Must(t, os.WriteFile(file, []byte(strings.Join(users, ":sesame\n")+":sesame\n"), 0o600))
	rig.Must(t, exec.Command(rig.Need(t, "mosquitto_passwd"), "-U", file).Run())
	return file
}

func TestMQTTIgnoresRetainedCommandsAndKnowsAnIDThatComesTwice(t *testing.T) {
	t.Parallel()
	broker, config := withMQTT(t)
	broker.Publish("", "-q", "1", "-r", "-t", "claw/command/a", "-m", "help")
	device := broker.Topics("claw/command/a", "claw/response/a")
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+"[security]\ndeny_by_default = false\n"+config)
	g.AwaitChannel("mqtt")

	for _, step := range [][2]string{
		{`{"id": 7, "text": "once"}`, `{"id":7,"text":"echo: once"}`},
		{`{"id": 7, "text": "once"}`, ""},
		{"", ""},
		{`{"id": "b", "text": "devices"}`, `{"id":"b","text":"Access denied: requires security:devices.","error":"ACCESS_DENIED"}`},
		{"\ufeff{\"id\": \"caf\xe9\", \"text\": \"Latin-1\"}", `{"id":"caf` + "\ufffd" + `","text":"echo: Latin-1"}`},
		{`{"id": 8, "celsius": 21}`, `echo: {"id": 8, "celsius": 21}`},
		{strings.Repeat("a", 300<<10), "This message is larger than 256 KiB, so it was not taken. Send it as a file."},
	} {
		if device.Say(step[0]); step[1] == "" {
			continue
		}
		if got := device.Hear(); got != step[1]+"\n" {
			t.Fatalf("%.50s gave %q, want %q", step[0], got, step[1])
		}
	}
	if n := len(model.Requests()); n != 3 {
		t.Fatalf("%d model calls, want 3", n)
	}
}

func TestMQTTSubscribesAgainAfterTheBrokerForgetsAndDelaysNobodyMeanwhile(t *testing.T) {
	t.Parallel()
	broker, config := withMQTT(t)
	g := rig.Start(t, free(newModel(t, obedient))+config)
	g.AwaitChannel("mqtt")
	broker.Kill()
	rig.Eventually(t, "status shows the outage", func() bool { return strings.Contains(g.Ask("status"), "mqtt: down, reconnecting: ") })
	rig.Contains(t, g.Ask("hello"), "echo: hello")
	broker.Start()
	rig.Tell(t, mqttPair(t, g, broker, "a"), "status", "Claw Agent v")
	g.Stop()
}

func TestMQTTLosesNoCommandWhenTheGatewayOrTheBrokerIsKilled(t *testing.T) {
	t.Parallel()
	broker, config := withMQTT(t)
	model := newModel(t, func(modeltest.Request) modeltest.Reply { return modeltest.Text("ok") })
	g := rig.Start(t, free(model)+config)
	device := mqttPair(t, g, broker, "a")

	// Half are stored and go to the model. Half are answered at once, and stored nowhere.
	open, sent := map[int]bool{}, 0
	publish := func(n int) {
		var lines strings.Builder
		for range n {
			sent++
			open[sent] = true
			fmt.Fprintf(&lines, "{\"id\":%d,\"text\":%q}\n", sent, []string{"channels", fmt.Sprint("hello-", sent)}[sent%2])
		}
		broker.Publish(lines.String(), "-q", "1", "-t", "claw/command/a", "-l")
	}
	awaitAllBut := func(left int) {
		for len(open) > left {
			var answer struct {
				ID    int
				Error string
			}
			if rig.Must(t, json.Unmarshal([]byte(device.Hear()), &answer)); answer.Error != "" {
				t.Fatalf("got %+v", answer)
			}
			delete(open, answer.ID)
		}
	}

	publish(2)
	awaitAllBut(0) // so "verify" is acknowledged, and will not come again
	g.Kill()
	publish(600) // more than the gateway keeps in memory for one chat
	for _, left := range []int{550, 400, 250} {
		g.Start()
		awaitAllBut(left)
		g.Kill()
	}
	g.Start()
	awaitAllBut(0)

	g.Stop()
	publish(300)
	broker.Save()
	g.Start()
	awaitAllBut(280)
	broker.Kill()
	broker.Start()
	// A killed broker loses the answers that it had taken and not passed on, so the model is asked what ran.
	maps.DeleteFunc(open, func(id int, _ bool) bool { return id%2 == 1 })
	publish(20)
	awaitAllBut(0)
	ran := map[string]bool{}
	for _, request := range model.Requests() {
		for _, message := range request.Messages {
			for word := range strings.FieldsSeq(message.Text) {
				ran[word] = true
			}
		}
	}
	for id := 1; id <= sent; id += 2 {
		if !ran[fmt.Sprint("hello-", id)] {
			t.Errorf("command %d never reached the model", id)
		}
	}
}

func TestMQTTOverWebSockets(t *testing.T) {
	t.Parallel()
	port := rig.FreePort(t)
	broker := rig.StartBroker(t, fmt.Sprintf("listener %d 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\nallow_anonymous true", port))
	g := rig.Start(t, fmt.Sprintf("[channels]\nactive = [\"mqtt\"]\n[channels.mqtt]\nbroker = \"ws://127.0.0.1:%d/mqtt\"\n", port))
	rig.Tell(t, mqttPair(t, g, broker, "a"), "status", "Claw Agent v")
}

func TestMQTTSignsInOverTLSAndReportsARefusal(t *testing.T) {
	t.Parallel()
	cert, key, _ := netCertificate(t)
	passwords, port := mqttPasswords(t, "claw"), rig.FreePort(t)
	broker := rig.StartBroker(t, fmt.Sprintf("listener %d 127.0.0.1\ncertfile %s\nkeyfile %s\ncafile %[2]s\nrequire_certificate true\npassword_file %[4]s", port, cert, key, passwords))
	config := func(password string, trust bool) string {
		config := fmt.Sprintf("[channels]\nactive = [\"mqtt\"]\n[channels.mqtt]\nbroker = \"mqtts://claw:%s@127.0.0.1:%d\"\ntls_cert = %q\ntls_key = %q\n", password, port, cert, key)
		if trust {
			config += fmt.Sprintf("tls_ca = %q\n", cert)
		}
		return config
	}
	rig.Tell(t, mqttPair(t, rig.Start(t, config("sesame", true)), broker, "a"), "status", "Claw Agent v")

	for config, want := range map[string]string{config("barley", true): "check username and password", config("barley", false): "certificate"} {
		g := rig.Start(t, config)
		notice := g.Console().Notice().Message
		rig.Contains(t, notice, "The mqtt channel is down", want)
		rig.Lacks(t, notice+g.Ask("status")+g.Log.String(), "barley")
	}
}
