package main

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"claw/e2e/rig"
)

// BenchmarkTurn times a turn over the chat socket. The stand-in's own checking of each request is in the time, not in the CPU figure.
func BenchmarkTurn(b *testing.B) {
	for _, size := range []struct{ earlier, bytes int }{{0, 100}, {200, 100}, {0, 100_000}} {
		b.Run(fmt.Sprintf("after_%d_turns/%d_bytes", size.earlier, size.bytes), func(b *testing.B) {
			g := rig.Start(b, instant(b, nil))
			message := strings.Repeat("some words ", size.bytes/11)
			chats := make([]*rig.Chat, 100)
			for i := range chats {
				if chats[i] = chats[0]; i == 0 || size.earlier == 0 {
					chats[i] = rig.Open(b, g.Owner(), url.Values{"new_session": {"1"}})
				}
			}
			for range size.earlier {
				chats[0].Ask(message)
			}
			before := cpu(b, g)
			measure(b, len(chats), func(i int) { rig.Contains(b, chats[i].Ask(message), "ok") })
			b.ReportMetric((cpu(b, g)-before).Seconds()*1000/float64(len(chats)), "CPU-ms")
			b.ReportMetric(memory(b, g, "VmHWM"), "peak-MiB")
		})
	}
}
