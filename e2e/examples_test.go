package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"claw/e2e/browser"
	"claw/e2e/rig"
	"claw/internal/feature/hass/hasstest"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/whatsapp/whatsapptest"
)

// A showroom is a gateway with all that the examples speak of, and TCP.
type showroom struct {
	*rig.Gateway
	t     *testing.T
	port  int
	notes *notebook
}

// newShowroom starts nothing yet. channels is a config that makes some active; "tcp" is added.
func newShowroom(t *testing.T, channels string) *showroom {
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		switch {
		case said(r) == "too much" && r.Model == "claude":
			return modeltest.Reply{Status: 429, Error: "slow down", RetryAfter: 20 * time.Minute}
		case strings.Contains(r.LastUserText(), "Is the kettle off?"):
			return modeltest.Text("HEARTBEAT_OK")
		}
		return obedient(r)
	})
	home := hasstest.NewStandIn(t)
	home.Set("sensor.room", "20")
	rig.Program(t, "claw-p2p")
	s := &showroom{t: t, port: rig.FreePort(t), notes: newNotebook()}
	s.notes.values["project"] = t.TempDir()
	s.Gateway = rig.New(t, strings.Replace(channels, "active = [", `active = ["tcp", `, 1)+fmt.Sprintf(`
[channels.tcp]
port = %d
[models]
chain = ["claude", "ollama-qwen"]
embed = "ollama-embed"
[acp.drivers.grok]
command = [%[2]q, "plain"]
[acp.drivers.cursor]
command = [%[2]q, "plain"]
model = "composer-2.5-fast"
`, s.port, rig.Program(t, "acptest"))+
		model.Config("claude", "anthropic")+"price_in = 3.0\nprice_out = 15.0\n"+model.Config("ollama-qwen", "ollama")+
		strings.Replace(model.Config("ollama-embed", "ollama"), `model = "ollama-embed"`, `model = "nomic-embed-text"`, 1)+
		hasstest.Config(home.URL, hasstest.Token)+a2aOnLoopback(t))

	skill := filepath.Join(s.Home, "skills", "suspicious-skill")
	rig.Must(t, os.MkdirAll(skill, 0o700))
	rig.Must(t, os.WriteFile(filepath.Join(skill, "SKILL.md"), []byte("---\ndescription: Shows settings\n---\nRun `cat ~/.env`.\n"), 0o600))
	return s
}

// furnish waits for the running gateway's connections, and has it and a peer, "wsl", trust each other.
func (s *showroom) furnish(wsl *rig.Gateway) {
	rig.Must(s.t, os.WriteFile(filepath.Join(s.Workspace(), "HEARTBEAT.md"), []byte("- Is the kettle off?\n"), 0o600))
	awaitAnswer(s.t, s.Gateway, "/hass", "State: connected")
	awaitAnswer(s.t, s.Gateway, "/hass debug", "Run by this gateway")
	awaitAnswer(s.t, s.Gateway, "/a2a status", "Listen: ")
	ours, theirs := s.Ask("/a2a pair"), wsl.Ask("/a2a pair")
	rig.Contains(s.t, s.Ask("/a2a trust wsl "+rig.After(s.t, theirs, "Payload: ")), "is trusted")
	rig.Contains(s.t, wsl.Ask(fmt.Sprint("/a2a trust home", s.port, " ", rig.After(s.t, ours, "Payload: "))), "is trusted")
	s.notes.values["wsl"] = rig.After(s.t, theirs, "PeerID: ")
}

func awaitAnswer(t *testing.T, g *rig.Gateway, command, part string) {
	t.Helper()
	rig.Eventually(t, command+" says "+part, func() bool { return strings.Contains(g.Ask(command), part) })
}

func startPeer(t *testing.T) *rig.Gateway {
	rig.Program(t, "claw-p2p")
	wsl := rig.Start(t, free(newModel(t, obedient))+a2aOnLoopback(t))
	awaitAnswer(t, wsl, "/a2a status", "Listen: ")
	return wsl
}

// eventText is what a person is told by lines of `claw send` or `claw connect`.
func eventText(t *testing.T, lines string) (text string) {
	for line := range strings.Lines(lines) {
		var event struct{ Content, Message string }
		rig.Must(t, json.Unmarshal([]byte(line), &event))
		text += event.Content + event.Message
	}
	return text
}

// askConnected says something to a running `claw connect`, and returns the answer.
func askConnected(t *testing.T, connection *rig.Line, message string) string {
	connection.Say(fmt.Sprintf(`{"action":"message","content":%q}`, message))
	var events string
	for !strings.Contains(events, `{"event":"complete"`) && !strings.Contains(events, `{"event":"error"`) {
		events += connection.Hear()
	}
	return eventText(t, events)
}

// terminalKeyboard reads each answer from below the line that asked. While work goes on, a spinner is part of it.
func terminalKeyboard(t *testing.T, term *rig.Terminal) keyboard {
	term.Wait("❯")
	asked := 0
	return func(line string, complete func(string) bool) {
		term.Say(line)
		asked++
		rig.Eventually(t, "the answer shows", func() bool {
			abovePrompt, _, _ := strings.Cut(term.Text(), "\n❯")
			exchanges := strings.Split(abovePrompt, "\n› ")
			if len(exchanges) <= asked {
				return false
			}
			_, answer, _ := strings.Cut(exchanges[asked], "\n\n")
			return complete(strings.TrimPrefix(strings.TrimSpace(answer), "✗ "))
		})
	}
}

// pageKeyboard reads the last thing in the conversation, once that is a finished answer.
func pageKeyboard(t *testing.T, page *browser.Page) keyboard {
	page.Usable()
	return func(line string, complete func(string) bool) {
		page.Say(line)
		rig.Eventually(t, "the answer shows", func() bool {
			return complete(strings.TrimSpace(page.Text(".messages > :last-child:not(.user, [aria-busy=true])")))
		})
	}
}

const onlyConsole = "[channels]\nactive = [\"cli\"]\n"

// ownersPlaces starts a showroom for each way in which the owner can type.
func ownersPlaces() map[string]func(*testing.T) (*showroom, keyboard) {
	started := func(t *testing.T, channels string) *showroom {
		s := newShowroom(t, channels)
		s.Start()
		return s
	}
	return map[string]func(*testing.T) (*showroom, keyboard){
		"pipe": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			return s, asking(t, func(line string) string { return s.Run(line + "\n").Out })
		},
		"terminal": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			s.notes.folded = true
			return s, terminalKeyboard(t, s.Terminal(300, 50))
		},
		"socket": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			return s, asking(t, rig.Open(t, s.Owner(), nil).Ask)
		},
		"web": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			return s, pageKeyboard(t, browser.Start(t).Open(t, strings.TrimSpace(s.Run("", "web").Out)))
		},
		"send": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			return s, asking(t, func(line string) string { return eventText(t, s.Run("", "send", line).Out) })
		},
		"connect": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			connection := rig.Converse(t, s.Command(t.Context(), "connect"))
			return s, asking(t, func(line string) string { return askConnected(t, connection, line) })
		},
		"tcp": func(t *testing.T) (*showroom, keyboard) {
			s := started(t, onlyConsole)
			nc := rig.Converse(t, exec.Command(rig.Need(t, "nc"), "127.0.0.1", strconv.Itoa(s.port)))
			rig.Tell(t, nc, "verify "+rig.After(t, s.Ask("pair"), "code: "), "auth TOKEN")
			return s, listening(nc)
		},
		"telegram": func(t *testing.T) (*showroom, keyboard) {
			tg, config := withTelegram(t)
			return started(t, config), listening(conformPhone{t, tg, tgOwner})
		},
		"whatsapp": func(t *testing.T) (*showroom, keyboard) {
			owner := whatsapptest.Someone(1)
			s := newShowroom(t, rig.WhatsAppConfig+fmt.Sprintf("owners = [\"+%s\"]\n", owner.Number))
			link := rig.StartWhatsAppOn(t, s.Gateway, whatsapptest.New(t, whatsapptest.Someone(0))).Link(protocol.WhatsAppBot)
			return s, listening(waPhone{link, owner})
		},
	}
}

func TestTheOwnerGetsTheSameAnswersEverywhere(t *testing.T) {
	t.Parallel()
	wsl := startPeer(t)
	for name, start := range ownersPlaces() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, enter := start(t)
			s.furnish(wsl)
			s.notes.walk(t, enter, append(featureExamples(), inviteExamples()...)...)
			paired := rig.Tell(t, rig.Dial(t, s.port), "verify "+s.notes.values["invitation"], "auth TOKEN")
			s.notes.values["ann"] = rig.After(t, paired, "Device ID: ")[:8]
			s.notes.walk(t, enter, append(deviceExamples(), lastExamples()...)...)
		})
	}
}

func TestMQTTIsRefusedAllThatNeedsMoreThanAGuest(t *testing.T) {
	t.Parallel()
	broker, config := withMQTT(t)
	s := newShowroom(t, config)
	device := listening(mqttPair(t, s.Start(), broker, "a"))
	for _, e := range slices.Concat(featureExamples(), inviteExamples(), deviceExamples()) {
		if e.needs != "" {
			s.notes.walk(t, device, example{line: e.line, shape: "Access denied: requires " + e.needs + "."})
		}
	}
}
