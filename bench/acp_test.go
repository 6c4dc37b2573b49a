package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/protocol"
)

// attached starts a gateway, and returns the owner's chat with the stand-in coding agent in it.
func attached(b *testing.B) (*rig.Gateway, *rig.Chat) {
	g := rig.Start(b, fmt.Sprintf("[server]\nmetrics_token = \"bench-metrics-token\"\n[acp]\ndefault = \"test\"\n[acp.drivers.test]\ncommand = [%q]\n", rig.Program(b, "acptest")))
	owner := rig.Open(b, g.Owner(), nil)
	rig.Contains(b, owner.Ask("/acp attach"), "Attached")
	return g, owner
}

// BenchmarkACPUpdate times an update from the agent's hand to a client's, so the pipe and the socket count too.
func BenchmarkACPUpdate(b *testing.B) {
	_, owner := attached(b)
	var times []time.Duration
	for id := owner.Send("clock 500"); len(times) < 500; {
		frame := owner.Take(func(f protocol.Frame) bool { return f.ID == id })
		now := time.Now()
		for stamp := range strings.FieldsSeq(frame.Content) {
			sent, err := strconv.ParseInt(stamp, 10, 64)
			rig.Must(b, err)
			times = append(times, now.Sub(time.Unix(0, sent)))
		}
	}
	report(b, times)
}

// BenchmarkACPFlood reports the gateway's memory after one turn of many updates, and how much a second such turn adds.
func BenchmarkACPFlood(b *testing.B) {
	for _, updates := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(updates), func(b *testing.B) {
			g, owner := attached(b)
			flood := func() float64 {
				rig.Contains(b, owner.Ask(fmt.Sprint("flood ", updates)), "number 0.", fmt.Sprintf("number %d.", updates-1))
				return memory(b, g, "VmHWM")
			}
			idle, first, before := memory(b, g, "VmHWM"), flood(), cpu(b, g)
			b.ReportMetric(flood()-first, "again-MiB")
			b.ReportMetric(idle, "idle-MiB")
			b.ReportMetric(first, "peak-MiB")
			b.ReportMetric(float64((cpu(b, g)-before).Microseconds())/float64(updates), "cpu-µs/update")
		})
	}
}

// BenchmarkACPAttachAndClose times 100 cycles, and reports what they leave behind.
func BenchmarkACPAttachAndClose(b *testing.B) {
	g, owner := attached(b)
	rig.Contains(b, owner.Ask("/acp close"), "closed")
	const lastLook = 1500 * time.Millisecond // an agent's watcher stays a second, to look again for what it has left
	time.Sleep(lastLook)
	before := settledGoroutines(b, g)
	measure(b, 100, func(int) {
		rig.Contains(b, owner.Ask("/acp attach"), "Attached")
		rig.Contains(b, owner.Ask("/acp close"), "closed")
	})
	time.Sleep(lastLook)
	b.ReportMetric(float64(settledGoroutines(b, g)-before), "goroutines-left")

	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", g.Process().Pid))
	if len(lists) == 0 {
		b.Skip("children are read from Linux's /proc")
	}
	children := 0
	for _, list := range lists {
		ids, _ := os.ReadFile(list) // the thread may have ended
		children += len(strings.Fields(string(ids)))
	}
	b.ReportMetric(float64(children), "processes-left")
}

// settledGoroutines is the lowest of several counts, since the last reply's courier may still be at work.
func settledGoroutines(b *testing.B, g *rig.Gateway) int {
	least := 1 << 30
	for range 10 {
		time.Sleep(50 * time.Millisecond)
		request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, g.URL+"/metrics", nil)
		rig.Must(b, err)
		request.Header.Set("Authorization", "Bearer bench-metrics-token")
		response, err := http.DefaultClient.Do(request)
		rig.Must(b, err)
		page, err := io.ReadAll(response.Body)
		rig.Must(b, err)
		rig.Must(b, response.Body.Close())
		count, err := strconv.Atoi(rig.After(b, string(page), "\ngo_goroutines "))
		rig.Must(b, err)
		least = min(least, count)
	}
	return least
}
