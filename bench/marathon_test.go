package main

import (
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/e2e/scenario"
)

func BenchmarkConversationOf5000Turns(b *testing.B) {
	var times []time.Duration
	scenario.Marathon(b, 5000, func(turn int, took time.Duration, g *rig.Gateway) {
		times = append(times, took)
		if name := map[int]string{500: "at-500", 5000: "at-5000"}[turn]; name != "" {
			b.ReportMetric(percentile(times[turn-400:], 50), "p50-ms-"+name)
			b.ReportMetric(memory(b, g, "VmRSS"), "MiB-"+name)
		}
	})
}
