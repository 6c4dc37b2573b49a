package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store"
)

// A talker numbers its messages, "m7x3" for the third of talker 7, and keeps the replies that it gets.
type talker struct {
	name    string
	say     func(text string)
	replies func() []string
	// repeats says that its service has no idempotent send, so a reply may come twice around a crash.
	repeats bool

	sent  int
	edges []int // how many replies it had at each crash
}

func (k *talker) awaitReply(t *testing.T) {
	before := len(k.replies())
	rig.Eventually(t, k.name+" is answered again", func() bool { return len(k.replies()) > before })
}

var numbered = regexp.MustCompile(`m\d+x\d+`)

// tallying answers with the numbers of all messages since its last answer.
// Before that, for each that asks for it, it adds the number to a file once.
func tallying(r modeltest.Request) modeltest.Reply {
	if len(r.Tools) == 0 {
		return modeltest.Text("notes")
	}
	var open, marks []string
	called := map[string]bool{}
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == "assistant" && len(m.Calls) == 0 {
			break
		}
		for _, call := range m.Calls {
			called[numbered.FindString(call.Args)] = true
		}
		if m.Role != "assistant" {
			open = append(numbered.FindAllString(m.Text, -1), open...)
			marks = append(marks, regexp.MustCompile(`m\d+x\d+ mark`).FindAllString(m.Text, -1)...)
		}
	}
	for _, mark := range marks {
		if id := numbered.FindString(mark); !called[id] {
			return modeltest.Use("edit", fmt.Sprintf(`{"path":"%s.txt","old":"END","new":"%s END"}`, strings.Split(id, "x")[0], id))
		}
	}
	return modeltest.Reply{Text: "answers " + strings.Join(open, " "), Pace: func(int) { time.Sleep(time.Duration(rand.N(2000)) * time.Microsecond) }}
}

// traffic keeps talkers talking while something goes wrong, and checks afterwards what became of it.
type traffic struct {
	t         *testing.T
	workspace string
	gap       time.Duration // about how long a talker waits between messages
	talkers   []*talker
	mu        sync.Mutex
}

func (tr *traffic) add(k *talker) {
	rig.Must(tr.t, os.WriteFile(filepath.Join(tr.workspace, fmt.Sprintf("m%d.txt", len(tr.talkers))), []byte("END"), 0o600))
	tr.talkers = append(tr.talkers, k)
}

func telegramTalker(tg *telegramtest.Server, id int64) *talker {
	return &talker{name: fmt.Sprint("Telegram ", id), repeats: true, say: func(text string) { tg.Say(id, text) }, replies: func() (all []string) {
		for _, m := range tg.Messages(id) {
			if strings.HasPrefix(m.Text, "answers") { // the owner also hears of trouble
				all = append(all, m.Text)
			}
		}
		return all
	}}
}

func socketTalker(t *testing.T, g *rig.Gateway, session string) *talker {
	conversation := rig.Open(t, g.Owner(), url.Values{"session_id": {session}})
	return &talker{name: "session " + session, say: func(text string) { conversation.Send(text) }, replies: func() (all []string) {
		texts := map[string]string{}
		for _, frame := range conversation.Pending() {
			if frame.Type == protocol.Text {
				texts[frame.ID] += frame.Content
			} else if text := texts[frame.ID]; frame.Ends() && text != "" {
				all = append(all, text[max(0, strings.LastIndex(text, "answers")):])
			}
		}
		return all
	}}
}

func answered(replies []string) (ids []string) {
	return numbered.FindAllString(strings.Join(slices.Compact(slices.Clone(replies)), " "), -1)
}

// during lets each talker keep a few messages open until trouble returns.
func (tr *traffic) during(trouble func()) {
	done := make(chan struct{})
	var talking sync.WaitGroup
	for i, k := range tr.talkers {
		talking.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(tr.gap/2 + rand.N(tr.gap)):
				}
				if replies := k.replies(); k.sent == 0 || len(replies) > 0 && lastNumber(replies[len(replies)-1]) > k.sent-3 || k.sent < 3 {
					k.sent++
					k.say(fmt.Sprintf("m%dx%d%s", i, k.sent, []string{" mark", "", ""}[k.sent%3]))
				}
			}
		})
	}
	defer talking.Wait()
	defer close(done)
	trouble()
}

func lastNumber(reply string) int {
	n, _ := strconv.Atoi(reply[strings.LastIndex(reply, "x")+1:])
	return n
}

// crashed notes that a gateway has just died.
func (tr *traffic) crashed() { tr.crashedAt(tr.replyCounts()) }

// crashedAt notes that one died when the talkers had so many replies.
func (tr *traffic) crashedAt(counts []int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for i, k := range tr.talkers {
		k.edges = append(k.edges, counts[i])
	}
}

func (tr *traffic) replyCounts() (counts []int) {
	for _, k := range tr.talkers {
		counts = append(counts, len(k.replies()))
	}
	return counts
}

// check wants every message answered once and in order, and no edit made twice.
func (tr *traffic) check() {
	t, messages, repeats, edits := tr.t, 0, 0, 0
	for i, k := range tr.talkers {
		var want []string
		for n := range k.sent {
			want = append(want, fmt.Sprintf("m%dx%d", i, n+1))
		}
		rig.Eventually(t, k.name+" has its last answer", func() bool { return slices.Contains(answered(k.replies()), want[k.sent-1]) })
		replies := k.replies()
		if got := answered(replies); !slices.Equal(got, want) {
			t.Fatalf("%s sent %d messages, and got:\n%s", k.name, k.sent, strings.Join(replies, "\n"))
		}
		for n := 1; n < len(replies); n++ {
			if replies[n] != replies[n-1] {
				continue
			}
			// The first of the two must have been the last send of a gateway that died, perhaps still on its way.
			if repeats++; !k.repeats || !slices.Contains(k.edges, n) && !slices.Contains(k.edges, n-1) {
				t.Fatalf("%s got reply %d twice, away from the crashes at %v: %s", k.name, n, k.edges, replies[n])
			}
		}
		content, err := os.ReadFile(filepath.Join(tr.workspace, fmt.Sprintf("m%d.txt", i)))
		rig.Must(t, err)
		marks := numbered.FindAllString(string(content), -1)
		if len(marks) != len(slices.Compact(slices.Sorted(slices.Values(marks)))) {
			t.Fatalf("%s: a tool ran twice: %s", k.name, content)
		}
		messages, edits = messages+k.sent, edits+len(marks)
	}
	t.Logf("%d messages answered in order, %d edits made once, %d replies repeated at a crash", messages, edits, repeats)
	if edits == 0 {
		t.Fatal("no tool ran")
	}
}

func fromEnv(name string, usual int) int {
	n, _ := strconv.Atoi(os.Getenv(name))
	return cmp.Or(n, usual)
}

// CLAW_TEST_KILLS and CLAW_TEST_SEED make a longer or another run.
func TestNothingIsLostOrDoneTwiceAcrossRandomKills(t *testing.T) {
	t.Parallel()
	model := newModel(t, tallying, modeltest.Forget(), modeltest.Window(1_000_000))
	tg, config := withTelegram(t)
	config = strings.Replace(config, "owners = [1000]", "owners = [1000, 2000, 3000]", 1)
	g := rig.Start(t, "[limits]\ndaily_usd = 1000000.0\n"+model.Config("main", "openai")+config)
	tr := &traffic{t: t, workspace: g.Workspace(), gap: 15 * time.Millisecond}
	for _, id := range []int64{1000, 2000, 3000} {
		tr.add(telegramTalker(tg, id))
	}
	tr.add(socketTalker(t, g, "a"))

	random := rand.New(rand.NewPCG(uint64(fromEnv("CLAW_TEST_SEED", 1)), 0))
	tr.during(func() {
		for range fromEnv("CLAW_TEST_KILLS", 30) {
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
			g.Kill()
			tr.crashed()
			if random.IntN(5) == 0 {
				g.Launch() // so that some kills fall into the start
			} else {
				g.Start()
			}
		}
		g.Kill()
		tr.crashed()
		g.Start()
	})
	tr.check()
	checkIntegrity(t, g)
}

func checkIntegrity(t *testing.T, g *rig.Gateway) {
	if g.Postgres == "" {
		verdict, err := store.One(g.DB().Read(t.Context()), store.Column[string], `PRAGMA integrity_check`)
		if err != nil || verdict != "ok" {
			t.Fatalf("integrity: %s, %v", verdict, err)
		}
	}
}
