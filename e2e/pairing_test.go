package e2e

import (
	"fmt"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/store/storetest"
)

func TestFourChannelsSideBySideWithTheirRealClients(t *testing.T) {
	t.Parallel()
	broker, port := rig.StartBroker(t, ""), rig.FreePort(t)
	tg, config := withTelegram(t, "cli", "tcp", "mqtt")
	g := rig.Start(t, free(newModel(t, obedient))+strings.Replace(config, `"mqtt", "telegram"`, `"telegram", "mqtt"`, 1)+fmt.Sprintf(`
[channels.tcp]
port = %d
[channels.mqtt]
broker = "mqtt://localhost:%d"
topic_command = "oneclaw/command"
topic_response = "oneclaw/response"
`, port, broker.Port))
	g.AwaitChannel("mqtt")
	g.AwaitChannel("telegram")
	cli := rig.Converse(t, g.Command(t.Context()))
	code := func() string { return rig.After(t, rig.Tell(t, cli, "pair", "/invite"), "Pairing code: ") }
	wantShape(t, rig.Tell(t, cli, "channels", "\n"), "Active channels (4): cli, tcp, telegram, mqtt")
	wantShape(t, rig.Tell(t, cli, "devices", "\n"), "No paired devices.")

	phone := conformPhone{t, tg, 5000}
	wantShape(t, rig.Tell(t, phone, "verify 9999999", "\n"), "Pairing failed: Invalid or expired code")
	paired := rig.Tell(t, phone, "verify "+code(), "\n")
	wantShape(t, paired, "Device paired successfully!\n  Device ID: <uuid>\n"+
		"  Paired at: <second> UTC\n  You can now interact with the agent.")
	id := rig.After(t, paired, "Device ID: ")
	rig.Tell(t, phone, "status", "Claw Agent v")
	wantShape(t, rig.Tell(t, cli, "devices", "Telegram"), "Paired Devices (1):\n  "+id[:8]+" | paired: <minute> | seen: <minute> | Telegram")

	nc := rig.Converse(t, exec.Command(rig.Need(t, "nc"), "localhost", strconv.Itoa(port)))
	telnet := rig.Converse(t, exec.Command(rig.Need(t, "telnet"), "localhost", strconv.Itoa(port)))
	for _, client := range []*rig.Line{nc, telnet} {
		rig.Tell(t, client, "verify "+code(), "Device paired successfully!")
		rig.Tell(t, client, "status", "Claw Agent v", "Uptime: ")
		rig.Tell(t, client, "What is edge AI?", "echo: What is edge AI?\n")
	}

	subscribe := func(topic string) *rig.Line {
		broker.Publish("", "-r", "-q", "1", "-t", topic, "-m", "subscribed")
		subscriber := rig.Converse(t, broker.Client("mosquitto_sub", "-t", topic))
		rig.Await(t, subscriber, "subscribed")
		return subscriber
	}
	responses, alerts := subscribe("oneclaw/response"), subscribe("claw/alert")
	broker.Publish("", "-t", "oneclaw/command", "-m", "verify "+code())
	rig.Await(t, responses, "Device paired successfully!")
	broker.Publish("", "-t", "oneclaw/command", "-m", "status")
	rig.Await(t, responses, "Claw Agent v")

	rig.Tell(t, cli, `tool notify message="Temperature critical" priority=high`, "[OK] notify: Event published: system/alert\n", "Temperature critical")
	for _, listener := range []rig.Talker{nc, telnet, phone, conformPhone{t, tg, tgOwner}, responses, alerts} {
		rig.Await(t, listener, "[ALERT: high] Temperature critical")
	}

	rig.Tell(t, cli, "devices label "+id[:8]+" My Laptop", "is now labelled")
	rig.Tell(t, cli, "devices", "Paired Devices (4):", " | My Laptop\n", " | MQTT")
	wantShape(t, rig.Tell(t, cli, "unpair "+id[:8], "UTC"), "Device unpaired: "+id+"\n  Was paired since: <second> UTC")
	wantShape(t, rig.Tell(t, cli, "unpair zzz", "\n"), "Unpair failed: No device found matching prefix 'zzz'")
	rig.Tell(t, phone, "status", "Access denied: requires system:status.")
	rig.Tell(t, telnet, "exit", "Goodbye!", "Connection closed by foreign host")
	g.Stop()
}

func TestGuessingOverManyConnectionsBurnsTheCode(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, config)
	owner := g.Console()
	code := rig.After(t, owner.Ask("pair"), "code: ")
	var guessers sync.WaitGroup
	for i := range 10 {
		line := rig.Dial(t, port)
		guessers.Go(func() { rig.Tell(t, line, fmt.Sprintf("verify 100000%d", i), "Invalid or expired code") })
	}
	guessers.Wait()
	rig.Contains(t, owner.Notice().Message, "10 wrong pairing codes were tried, the last on tcp")
	rig.Contains(t, tcpScript(t, port, "verify "+code+"\n"), "Invalid or expired code")
	tcpPair(t, g, port, "pair")
}

func TestCodeInAGroupPairsNobodyAndIsCancelled(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t)
	g := rig.Start(t, config)
	code := rig.After(t, g.Ask("pair"), "code: ")
	tg.Post(-77, 5000, telegramtest.Object{"text": "/verify " + code})
	tg.Post(-77, tgOwner, telegramtest.Object{"text": "/pair"})
	rig.Contains(t, heard(t, tg, -77), "private chats only")
	rig.Tell(t, conformPhone{t, tg, 5001}, "verify "+code, "Invalid or expired code")
	rig.Contains(t, g.Ask("devices"), "No paired devices.")
}

func TestWithoutDenyByDefaultAStrangerIsAGuestWhoStillCannotPairOrAlertOthers(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, free(newModel(t, obedient))+"[security]\ndeny_by_default = false\n"+config)
	paired, _, _ := tcpPair(t, g, port, "pair")
	guest := rig.Dial(t, port)
	rig.Tell(t, guest, "hello", "echo: hello")
	rig.Tell(t, guest, "devices", "requires security:devices")
	rig.Tell(t, guest, "pair", "Ask the owner for a pairing code")
	rig.Tell(t, guest, "tool notify message=spam", "[OK]")
	rig.Tell(t, guest, `call notify {"message":"spam"}`, "only for people with a paired device")
	g.Ask("/notify private")
	rig.Lacks(t, rig.Await(t, paired, "[ALERT] private"), "spam")
	rig.Lacks(t, rig.Tell(t, guest, "again", "echo: again"), "private")
}

func TestAlertsReachEveryoneOnlyFromTheOwnerOrAPairedGuest(t *testing.T) {
	t.Parallel()
	broker, port := rig.StartBroker(t, ""), rig.FreePort(t)
	g := rig.Start(t, free(newModel(t, obedient))+
		fmt.Sprintf("[channels]\nactive = [\"tcp\", \"mqtt\"]\n[channels.tcp]\nport = %d\n[channels.mqtt]\nbroker = %q\n", port, broker.URL()))
	owner, _, _ := tcpPair(t, g, port, "pair")
	member, _, _ := tcpPair(t, g, port, "/invite Ann")
	sensor, board := mqttPair(t, g, broker, "boiler"), broker.Topics("", "claw/alert")

	rig.Tell(t, member, "tool notify message=member's", "[ALERT] member's", "[OK]")
	rig.Lacks(t, rig.Tell(t, owner, `call notify {"message":"model's"}`, "[ALERT] model's", "result: Event published"), "member's")
	sensor.Say("/notify --priority critical too hot")
	for _, listener := range []rig.Talker{owner, member, sensor, board} {
		rig.Lacks(t, rig.Await(t, listener, "[ALERT: critical] too hot (from claw/command/boiler)"), "member's", "model's")
	}
	for range 50 {
		sensor.Say("/notify stuck")
	}
	rig.Await(t, sensor, "too many alerts")
	rig.Tell(t, owner, `tool notify message=" "`, "[FAIL] notify: message is empty")
	rig.Tell(t, owner, "tool notify message=x priority=loud", `[FAIL] notify: priority "loud" is not one of low, normal, high, critical`)
}

func TestAMembersAlertComesToTheirChatWhenTheirDevicesChannelIsOff(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, config)
	bob := g.AddUser("Bob", chat.Member)
	code := rig.After(t, rig.Open(t, bob.Client, nil).Ask("pair"), "code: ")
	rig.Contains(t, tcpScript(t, port, "verify "+code+"\n"), "Device paired successfully!")
	g.Stop()
	g.Configure("")
	g.Start()
	conversation := rig.Open(t, bob.Client, url.Values{"follow": {"1"}})
	rig.Contains(t, conversation.Ask("/notify the bread is done"), "Event published")
	rig.Contains(t, conversation.Notice().Message, "[ALERT] the bread is done")
}

func TestTheOwnerCanWidenAPermission(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, "[security.allow]\n\"security:invite\" = \"member\"\n"+config)
	member, _, _ := tcpPair(t, g, port, "/invite Ann")
	rig.Tell(t, member, "/invite Bob", "Invitation code: ")
}

func TestPairingAndUnpairingHoldAcrossGateways(t *testing.T) {
	t.Parallel()
	database, model := storetest.PostgresURL(t), free(newModel(t, obedient))
	port, config := withTCP(t)
	otherPort, otherConfig := withTCP(t)
	rig.NewOn(t, database, model+config).Start()
	other := rig.NewOn(t, database, model+otherConfig).Start()
	here, id, token := tcpPair(t, other, port, "pair")
	there := rig.Dial(t, otherPort)
	rig.Tell(t, there, "auth "+token+"\nstatus", "Claw Agent v")
	rig.Contains(t, other.Ask("unpair "+id), "Device unpaired")
	rig.Contains(t, here.Rest(), "this device was unpaired")
	rig.Contains(t, there.Rest(), "this device was unpaired")
}
