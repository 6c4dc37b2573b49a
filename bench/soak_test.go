//go:build unix

package main

import (
	"fmt"
	"net/url"
	"os"
	"sync"
	"testing"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// BenchmarkHundredThousandTurns runs 16 conversations side by side, with tools and compaction, and shows what the gateway holds on to.
func BenchmarkHundredThousandTurns(b *testing.B) {
	model := modeltest.New(b, modeltest.Forget(), modeltest.Window(6000), modeltest.Script(func(r modeltest.Request) modeltest.Reply {
		if len(r.Tools) > 0 && len(r.Messages)%9 == 0 && len(r.LastResults()) == 0 {
			return modeltest.Use("read", `{"path":"."}`)
		}
		return modeltest.Text("ok")
	}))
	g := rig.Start(b, "[server]\nmetrics_token = \"bench\"\n"+model.Config("main", "openai")+"price_in = 0.001\nprice_out = 0.001\n")
	for round := 1; round <= 50; round++ {
		var talking sync.WaitGroup
		for i := range 16 {
			chat := rig.Open(b, g.Owner(), url.Values{"session_id": {fmt.Sprint("s", i)}})
			talking.Go(func() {
				defer chat.Close()
				for range 125 {
					if answer := chat.Ask("How should I plan the day?"); answer != "ok" {
						b.Errorf("got %q", answer)
						return
					}
				}
			})
		}
		talking.Wait()
		if at := map[int]string{5: "-at-10k", 50: "-at-100k"}[round]; at != "" {
			descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", g.Process().Pid))
			b.ReportMetric(memory(b, g, "VmRSS"), "MiB"+at)
			b.ReportMetric(gauge(b, g, "go_goroutines"), "goroutines"+at)
			b.ReportMetric(float64(len(descriptors)), "descriptors"+at)
		}
	}
}
