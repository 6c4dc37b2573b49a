// Package scenario holds the long runs that a test checks at a small size and a benchmark times at a large one.
package scenario

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// Marathon holds one conversation with tools in a window of 8,000 tokens, over all APIs,
// with the provider changing and failing at random. It calls after with each turn's time.
func Marathon(t testing.TB, turns int, after func(turn int, took time.Duration, g *rig.Gateway)) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	chance := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
	model := modeltest.New(t, modeltest.Forget(), modeltest.Window(8000), modeltest.Script(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Reply{Reasoning: "private thoughts", Text: "done " + strings.Repeat("and more ", chance(40))}
		if len(r.Tools) == 0 {
			reply.Text = "notes " + strings.Repeat("fact ", 100)
		} else if chance(3) == 0 {
			reply.Text, reply.Signed = "", true
			for range 1 + chance(3) {
				reply.Calls = append(reply.Calls, modeltest.Call{Name: "read", Args: fmt.Sprintf(`{"path":"big.txt","offset":%d,"limit":%d}`, 1+chance(500), 1+chance(120))})
			}
		}
		switch chance(60) {
		case 0:
			reply.Break = modeltest.Break(1 + chance(3))
		case 1:
			return modeltest.Reply{Status: []int{429, 500, 503}[chance(3)], Error: "not now"}
		}
		return reply
	}))
	config := []string{"[limits]\ndaily_usd = 1000000.0"}
	for _, api := range modeltest.APIs() {
		config = append(config, model.Config(api, api))
	}
	g := rig.Start(t, strings.Join(config, "\n"))
	chat := rig.Open(t, g.Owner(), nil)
	rig.Contains(t, chat.Ask(`tool write path=big.txt content="`+strings.Repeat(`a line of the big file, with some words in it\n`, 700)+`"`), "[OK]")
	for turn := 1; turn <= turns; turn++ {
		if chance(5) == 0 {
			chat.Ask("/llm reset")
			chat.Ask("/model " + modeltest.APIs()[chance(len(modeltest.APIs()))])
		}
		began := time.Now()
		answer := chat.Ask(fmt.Sprintf("turn %d %s", turn, strings.Repeat("words ", chance(60))))
		after(turn, time.Since(began), g)
		rig.Contains(t, answer, "done")
		rig.Lacks(t, answer, "private thoughts")
		if rejected := model.Rejected(); len(rejected) > 0 {
			t.Fatalf("turn %d: a request was malformed: %s", turn, rejected[0])
		}
	}
	rig.Lacks(t, chat.Ask("/status"), "Compactions: 0")
}
