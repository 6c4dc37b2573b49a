package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// measure runs something n times, and reports its median and 99th percentile.
func measure(b *testing.B, n int, fn func(i int)) {
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		fn(i)
		times[i] = time.Since(began)
	}
	report(b, times)
}

func report(b *testing.B, times []time.Duration) {
	b.ReportMetric(percentile(times, 50), "p50-ms")
	b.ReportMetric(percentile(times, 99), "p99-ms")
}

// percentile is in milliseconds, by nearest rank.
func percentile(times []time.Duration, p int) float64 {
	return slices.Sorted(slices.Values(times))[(len(times)*p+99)/100-1].Seconds() * 1000
}

// instant starts a model that answers at once, and returns the config of a paid provider for it. A nil script always says "ok".
func instant(b *testing.B, script func(modeltest.Request) modeltest.Reply) string {
	options := []modeltest.Option{modeltest.Forget()}
	if script != nil {
		options = append(options, modeltest.Script(script))
	}
	return modeltest.New(b, options...).Config("main", "openai") + "price_in = 0.001\nprice_out = 0.001\n"
}

// memory is a line of the gateway's /proc status, such as VmRSS or VmHWM, in MiB.
func memory(b *testing.B, g *rig.Gateway, line string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process().Pid))
	if err != nil {
		b.Skip("memory is read from Linux's /proc")
	}
	_, rest, _ := strings.Cut(string(status), "\n"+line+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	rig.Must(b, err)
	return kib / 1024
}

// cpu is the processor time that the gateway's threads have used.
func cpu(b *testing.B, g *rig.Gateway) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", g.Process().Pid))
	if len(threads) == 0 {
		b.Skip("processor time is read from Linux's /proc")
	}
	for _, thread := range threads {
		var used time.Duration
		if stat, err := os.ReadFile(thread); err == nil {
			_, _ = fmt.Sscan(string(stat), &used)
		}
		total += used
	}
	return total
}
