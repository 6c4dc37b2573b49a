package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/whatsapp/whatsapptest"
)

// A chaosEar collects what a client hears.
type chaosEar struct {
	mu    sync.Mutex
	lines []string
}

func (e *chaosEar) add(line string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lines = append(e.lines, line)
}

// with lists the lines that begin so.
func (e *chaosEar) with(prefix string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.lines), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func whatsAppTalker(w *rig.WhatsApp, who whatsapptest.Person) *talker {
	var ear chaosEar
	var taking sync.Mutex
	atOnce, cancel := context.WithCancel(context.Background())
	cancel()
	return &talker{name: "WhatsApp", say: func(text string) { w.Say(who.Private(), text) }, replies: func() []string {
		taking.Lock()
		defer taking.Unlock()
		for sent, err := w.Next(atOnce, who.Number); err == nil; sent, err = w.Next(atOnce, who.Number) {
			ear.add(sent.Text)
		}
		return ear.with("answers")
	}}
}

// mqttTalker gives each message an id. By a mark on its response topic, it knows when it has heard all that the broker has taken.
func mqttTalker(device, marker *rig.Topics) *talker {
	var ear chaosEar
	var taking sync.Mutex
	k := &talker{name: "MQTT", repeats: true}
	k.say = func(text string) { device.Say(fmt.Sprintf(`{"id":%q,"text":%q}`, numbered.FindString(text), text)) }
	k.replies = func() []string {
		taking.Lock()
		defer taking.Unlock()
		marker.Say("so far")
		for heard := device.Hear(); heard != "so far\n"; heard = device.Hear() {
			// An answer to several messages comes once for each id.
			var answer struct{ ID, Text string }
			if json.Unmarshal([]byte(heard), &answer) == nil && strings.HasSuffix(answer.Text, " "+answer.ID) {
				ear.add(answer.Text)
			}
		}
		return ear.with("answers")
	}
	return k
}

// A chaosLine is a TCP client that signs in again after each crash.
type chaosLine struct {
	t      *testing.T
	ear    chaosEar
	conn   atomic.Pointer[chaosConn]
	probes int
}

type chaosConn struct {
	net.Conn
	ended chan struct{} // closed once all that it has brought is heard
}

func newChaosLine(t *testing.T, port int, token string) *chaosLine {
	l := &chaosLine{t: t}
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			socket, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				continue
			}
			conn := &chaosConn{socket, make(chan struct{})}
			fmt.Fprintln(conn, "auth", token)
			l.conn.Store(conn)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				l.ear.add(lines.Text())
			}
			conn.Close()
			close(conn.ended)
		}
	}()
	rig.Eventually(t, "TCP has connected", func() bool { return l.conn.Load() != nil })
	return l
}

// tell reports whether the connection has lived to bring what was wanted.
func (l *chaosLine) tell(lines string, heard func() bool) (ok bool) {
	conn := l.conn.Load()
	fmt.Fprintln(conn, lines)
	rig.Eventually(l.t, "TCP answers or ends", func() bool {
		select {
		case <-conn.ended:
			time.Sleep(5 * time.Millisecond)
			return true
		default:
			ok = heard()
			return ok
		}
	})
	return ok
}

// say returns once the text is accepted, which an answer to the line after it shows. If the connection ends
// before that, the text may be stored or not: it is sent again only if a later probe is answered without it.
func (l *chaosLine) say(text string) {
	has := func(id string) bool { return slices.Contains(answered(l.ear.with("answers")), id) }
	for {
		before := len(l.ear.with("Active channels"))
		if l.tell(text+"\nchannels", func() bool { return len(l.ear.with("Active channels")) > before }) {
			return
		}
		for alive := false; !alive; {
			l.probes++
			probe := fmt.Sprint("m99x", l.probes)
			alive = l.tell(probe, func() bool { return has(probe) })
		}
		if has(numbered.FindString(text)) {
			return
		}
	}
}

func (l *chaosLine) talker() *talker {
	probe := regexp.MustCompile(` m99x\d+`)
	return &talker{name: "TCP", repeats: true, say: l.say, replies: func() (all []string) {
		for _, reply := range l.ear.with("answers") {
			if reply = probe.ReplaceAllString(reply, ""); reply != "answers" {
				all = append(all, reply)
			}
		}
		return all
	}}
}

// CLAW_TEST_KILLS and CLAW_TEST_SEED make a longer or another run.
func TestNothingIsLostOrDoneTwiceOnAnyChannelAcrossRandomKills(t *testing.T) {
	t.Parallel()
	model := newModel(t, tallying, modeltest.Forget(), modeltest.Window(1_000_000))
	broker, port, phone := rig.StartBroker(t, ""), rig.FreePort(t), whatsapptest.Someone(1)
	tg, config := withTelegram(t, "tcp", "mqtt", "whatsapp")
	w := rig.StartWhatsApp(t, free(model)+config+fmt.Sprintf(`
[channels.tcp]
port = %d
[channels.mqtt]
broker = %q
[channels.whatsapp]
owners = [%q]
pace = false
`, port, broker.URL(), phone.Number)).Link(protocol.WhatsAppBot)
	g := w.Gateway
	first, _, token := tcpPair(t, g, port, "pair")
	first.Close()
	line := newChaosLine(t, port, token)

	tr := &traffic{t: t, workspace: g.Workspace(), gap: 15 * time.Millisecond}
	tr.add(whatsAppTalker(w, phone))
	tr.add(telegramTalker(tg, tgOwner))
	tr.add(socketTalker(t, g, "a"))
	tr.add(line.talker())
	tr.add(mqttTalker(mqttPair(t, g, broker, "a"), broker.Topics("claw/response/a", "unused")))

	random := rand.New(rand.NewPCG(uint64(fromEnv("CLAW_TEST_SEED", 1)), 0))
	tr.during(func() {
		for kill := range fromEnv("CLAW_TEST_KILLS", 10) {
			// Channels take unequal times to come up, so each in turn is known to be at work when the kill falls.
			tr.talkers[kill%len(tr.talkers)].awaitReply(t)
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			g.Kill()
			<-line.conn.Load().ended
			tr.crashed()
			g.Start()
		}
	})
	tr.check()
	checkIntegrity(t, g)
	for _, k := range tr.talkers {
		t.Logf("%s: %d messages", k.name, k.sent)
	}
}
