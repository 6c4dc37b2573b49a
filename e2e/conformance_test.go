package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/protocol"
)

// A subject is a channel under the conformance suite.
type subject struct {
	channel string // its name in [channels].active, or "" if it is always on
	config  string
	// start, if set, takes the place of rig.Start for a channel that needs more than a config.
	start func(config string) *rig.Gateway
	// connect returns a source that has not spoken before. n counts them from 0.
	connect func(g *rig.Gateway, n int) rig.Talker

	signedIn bool // its sources come as members, and need no pairing
	guests   bool // its sources pair as guests
	discreet bool // strangers get no answer
}

// conform checks that a channel takes the same commands as every other, and answers them where they came from.
func conform(t *testing.T, s subject) {
	model := newModel(t, obedient)
	if s.start == nil {
		s.start = func(config string) *rig.Gateway { return rig.Start(t, config) }
	}
	g := s.start(free(model) + s.config)
	owner := g.Console()
	g.AwaitChannel(s.channel)
	ann, bob := s.connect(g, 0), s.connect(g, 1)

	var annsID string
	if !s.signedIn {
		open := rig.After(t, owner.Ask("/invite Ann"), "code: ")
		toStranger := conformStranger(t, s, ann)
		rig.Contains(t, owner.Notice().Message, "asked to pair")
		rig.Contains(t, owner.Ask(`tool notify message="for the paired"`), "[OK]")
		toStranger += rig.Tell(t, ann, "verify "+open, "Device paired successfully!\n  Device ID: ", "You can now interact with the agent.")
		before, after, _ := strings.Cut(toStranger, "Device paired")
		rig.Lacks(t, before, open, "for the paired", "Pairing code", "echo:", "[OK]", "Claw Agent")
		if n := len(model.Requests()); n > 0 || s.discreet && before != "" {
			t.Fatalf("a stranger caused %d model calls, and heard %q", n, before)
		}
		annsID = rig.After(t, after, "Device ID: ")
		rig.Tell(t, bob, "/verify "+rig.After(t, owner.Ask("/invite Bob"), "code: "), "You can now interact")
	}
	conformCommands(t, s, ann)

	ann.Say("from Ann")
	bob.Say("from Bob")
	rig.Lacks(t, rig.Await(t, ann, "echo: from Ann")+rig.Tell(t, ann, "again", "echo: again"), "from Bob")
	rig.Lacks(t, rig.Await(t, bob, "echo: from Bob")+rig.Tell(t, bob, "again", "echo: again"), "from Ann", "Claw Agent")

	if !s.signedIn {
		rig.Contains(t, owner.Ask(`tool notify message="Temperature critical" priority=high`), "[OK] notify: Event published: system/alert")
		rig.Await(t, ann, "[ALERT: high] Temperature critical")
		rig.Await(t, bob, "[ALERT: high] Temperature critical")

		calls := len(model.Requests())
		ann.Say("hang")
		rig.Eventually(t, "the turn runs", func() bool { return len(model.Requests()) > calls })
		rig.Contains(t, owner.Ask("unpair "+annsID[:8]), "Device unpaired: "+annsID)
		netAwaitEmpty(t, g, "inbox")
		rig.Lacks(t, owner.Ask("devices"), annsID[:8])
	}
	rig.Tell(t, bob, "exit", "Goodbye!")
	rig.Contains(t, g.Ask("still up?"), "echo: still up?")
	log := strings.Replace(g.Log.String(), "#link=claw_", "", 1) // a first start prints one link to the web page
	rig.Lacks(t, log, "from Ann", "claw_", "Temperature")
}

// conformStranger tries all that a stranger might, and returns what they hear.
func conformStranger(t *testing.T, s subject, stranger rig.Talker) (heard string) {
	for _, try := range [][2]string{
		{"hello", "requires agent:chat"},
		{"status", "requires system:status"},
		{"channels", "requires system:channels"},
		{"devices", "requires security:devices"},
		{"unpair 3f8a", "requires security:unpair"},
		{"/invite Me", "requires security:invite"},
		{"tool notify message=hi", "requires tools:run"},
		{"/notify hi", "requires system:notify"},
		{"auth claw_GUESS", "Authentication failed"},
		{"verify 1234567", "Pairing failed: Invalid or expired code"},
		{"help", "/verify CODE"},
		{"pair", "Ask the owner for a pairing code"},
	} {
		if stranger.Say(try[0]); !s.discreet {
			heard += rig.Await(t, stranger, try[1])
		}
	}
	return heard
}

func conformCommands(t *testing.T, s subject, user rig.Talker) {
	steps := [][]string{
		{"status", "Claw Agent v", "Uptime: ", "Compaction Health"},
		{"/status", "Claw Agent v", "Compaction Health"},
		{"  CHANNELS ", "Active channels", s.channel},
		{"Help", "Claw Commands:", "/pair", "goes to the agent."},
		{"help me plan a trip", "echo: help me plan a trip"},
		{"verify this claim", "echo: verify this claim"},
		{"verify this", "echo: verify this"},
		{"auth problems", "echo: auth problems"},
		{"/etc/hosts is empty", "echo: /etc/hosts is empty"},
		{"größer als 🦀", "echo: größer als 🦀"},
		{"/stauts", "Did you mean /status?"},
		{"verify 1234567", "Pairing failed: Invalid or expired code"},
		{"pair", "Pairing code: ", " (valid 5 minutes)", "/invite"},
		{"tool nothing a=b", "[FAIL] nothing: there is no tool"},
		{"/compact", "Compaction completed!", "Summary source: LLM"},
		{"/cleartool", "Deleted 0 tool messages."},
		{"/clear", "Session cleared."},
		{"/reset", "Session cleared."},
	}
	if s.guests {
		steps = append(steps, []string{"devices", "requires security:devices"}, []string{"tool write path=a.txt content=hi", "[FAIL] write: Access denied"})
	} else {
		steps = append(steps, []string{"/skills", " eligible of ", "Eligible:"}, []string{"/llm", "LLM Provider Status", "main: healthy"},
			[]string{"/embeddings", "Embeddings Status", "Memory files: "}, []string{"/heartbeat", "HEARTBEAT.md"})
		steps = append(steps, []string{"unpair zzz", "Unpair failed: No device found matching prefix 'zzz'"},
			[]string{`tool write path=a.txt content="two words"`, "[OK] write: "}, []string{`call read {"path":"a.txt"}`, "result: ", "two words"})
	}
	for _, step := range steps {
		rig.Tell(t, user, step[0], step[1:]...)
	}
	user.Say("hang")
	rig.Tell(t, user, "status", "Compaction Health")
	rig.Tell(t, user, "stop", "Stopped all agent tasks")
}

// conformSocket speaks over the chat socket.
type conformSocket struct{ *rig.Chat }

func (s conformSocket) Say(text string) { s.Send(text) }

func (s conformSocket) Hear() string {
	frame := s.Take(func(protocol.Frame) bool { return true })
	return frame.Content + frame.Message
}

type conformPhone struct {
	t    *testing.T
	tg   *telegramtest.Server
	user int64
}

func (p conformPhone) Say(text string) { p.tg.Say(p.user, text) }
func (p conformPhone) Hear() string    { return heard(p.t, p.tg, p.user) + "\n" }

func TestCommandsReadWellWithoutAModel(t *testing.T) {
	t.Parallel()
	newNotebook().walk(t, asking(t, rig.Start(t, "").Ask), []example{
		{line: "status", shape: "Claw Agent v<word>\nUptime: <text>\n\nSession Status\n  Messages: 0\n  Tokens: 0 / 0 (0.0%)\n  Compactions: 0\n\nCompaction Health\n  LLM: unavailable<lines>"},
		{line: "help", shape: "Claw Commands:<lines>\n  /acp - Drive a coding agent from this chat\n      /acp attach [driver] <text>\n      /acp detach<lines>"},
		{line: "channels", shape: "Active channels: (none)"},
		{line: "/llm", shape: "<text>ANTHROPIC_API_KEY<text>"},
		{line: "/usage 0", shape: "days must be from 1 to 366\nUsage: /usage [DAYS]"},
	}...)
}

func TestConsoleConforms(t *testing.T) {
	t.Parallel()
	conform(t, subject{channel: "cli", signedIn: true, connect: func(g *rig.Gateway, n int) rig.Talker {
		if n == 0 {
			return conformSocket{g.Console()}
		}
		return conformSocket{rig.Open(t, g.Owner(), url.Values{"new_session": {"1"}})}
	}})
}

func TestAPIConforms(t *testing.T) {
	t.Parallel()
	conform(t, subject{signedIn: true, connect: func(g *rig.Gateway, n int) rig.Talker {
		return conformSocket{rig.Open(t, g.AddUser(fmt.Sprint("user", n), chat.Member).Client, nil)}
	}})
}

func TestTCPConforms(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	conform(t, subject{channel: "tcp", config: config, connect: func(*rig.Gateway, int) rig.Talker { return rig.Dial(t, port) }})
}

func TestMQTTConforms(t *testing.T) {
	t.Parallel()
	broker, config := withMQTT(t)
	conform(t, subject{channel: "mqtt", config: config, guests: true, connect: func(g *rig.Gateway, n int) rig.Talker {
		g.AwaitChannel("mqtt")
		name := []string{"", "/kitchen"}[n]
		return broker.Topics("claw/command"+name, "claw/response"+name)
	}})
}

func TestTelegramConforms(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t, "cli")
	conform(t, subject{channel: "telegram", config: config, connect: func(_ *rig.Gateway, n int) rig.Talker {
		return conformPhone{t, tg, int64(5000 + n)}
	}})
}
