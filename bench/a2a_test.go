package main

import (
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// a2aGateways starts two gateways that trust each other as "other", with a warm direct connection.
func a2aGateways(b *testing.B, script func(modeltest.Request) modeltest.Reply) (caller, callee *rig.Gateway) {
	rig.Program(b, "claw-p2p")
	config := instant(b, script) + "[a2a]\nenabled = true\ndiscovery = false\nlisten = [\"/ip4/127.0.0.1/tcp/0\", \"/ip4/127.0.0.1/udp/0/quic-v1\"]\n"
	caller, callee = rig.Start(b, config), rig.Start(b, config)
	rig.Eventually(b, "both listen", func() bool { return strings.Count(caller.Ask("/a2a")+callee.Ask("/a2a"), "Listen: ") == 4 })
	for g, other := range map[*rig.Gateway]*rig.Gateway{caller: callee, callee: caller} {
		_, payload, _ := strings.Cut(other.Ask("/a2a pair"), "Payload: ")
		rig.Contains(b, g.Ask("/a2a trust other "+strings.Fields(payload)[0]), "is trusted")
	}
	rig.Contains(b, caller.Ask("/a2a submit other warm up"), "Output: ok")
	return caller, callee
}

// BenchmarkA2ASubmit times /a2a submit from the chat socket to its answer, through both companions to an instant model.
func BenchmarkA2ASubmit(b *testing.B) {
	for _, tasks := range []int{100, 1000} {
		b.Run(fmt.Sprintf("%d_in_a_row", tasks), func(b *testing.B) {
			caller, callee := a2aGateways(b, nil)
			chat := rig.Open(b, caller.Owner(), nil)
			before := cpu(b, caller) + cpu(b, callee)
			measure(b, tasks, func(int) { rig.Contains(b, chat.Ask("/a2a submit other hello"), "Output: ok") })
			b.ReportMetric((cpu(b, caller)+cpu(b, callee)-before).Seconds()*1000/float64(tasks), "CPU-ms")
		})
	}
	b.Run("100_at_once", func(b *testing.B) {
		var arrived atomic.Int32
		all := make(chan struct{})
		caller, callee := a2aGateways(b, func(r modeltest.Request) modeltest.Reply { // it answers none until all are running
			if !strings.HasSuffix(r.LastUserText(), "hello") {
				return modeltest.Text("ok")
			} else if arrived.Add(1) == 100 {
				close(all)
			}
			return modeltest.Reply{Text: "ok", Gate: all}
		})
		sent := map[*rig.Chat]string{}
		for range 100 {
			sent[rig.Open(b, caller.Owner(), url.Values{"new_session": {"1"}})] = ""
		}
		began := time.Now()
		for chat := range sent {
			sent[chat] = chat.Send("/a2a submit other hello")
		}
		for chat, id := range sent {
			rig.Contains(b, chat.Answer(id), "State: completed", "Output: ok")
		}
		b.ReportMetric(time.Since(began).Seconds()*1000, "all-ms")
		b.ReportMetric(memory(b, callee, "VmHWM"), "peak-MiB")
	})
}
