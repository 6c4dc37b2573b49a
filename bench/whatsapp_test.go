package main

import (
	"fmt"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/protocol"
	"claw/internal/whatsapp/whatsapptest"
)

// BenchmarkWhatsApp times turns through the companion, and the catching up after a stop. WhatsApp's encryption is in neither.
// WhatsApp hands over the next message only once the last is stored, so each takes a commit, while the first are being answered.
func BenchmarkWhatsApp(b *testing.B) {
	ann := whatsapptest.Someone(1)
	start := func(b *testing.B) *rig.WhatsApp {
		return rig.StartWhatsApp(b, rig.WhatsAppConfig+fmt.Sprintf("members = [%q]\n", ann.Number)+instant(b, nil)).Link(protocol.WhatsAppBot)
	}
	b.Run("turn", func(b *testing.B) {
		w := start(b)
		measure(b, 200, func(int) {
			w.Say(ann.Private(), "hello")
			w.Expect(ann.Number, "ok")
		})
		b.ReportMetric(memory(b, w.Gateway, "VmHWM"), "peak-MiB")
	})
	for _, waiting := range []int{90, 900} {
		b.Run(fmt.Sprintf("start_with_%d_waiting", waiting), func(b *testing.B) {
			w := start(b)
			w.Gateway.Stop()
			for range waiting {
				w.Say(ann.Private(), "hello")
			}
			began := time.Now()
			w.Gateway.Launch()
			rig.Eventually(b, "all are stored", func() bool { return w.State().Unacknowledged == 0 })
			b.ReportMetric(time.Since(began).Seconds()*1000, "stored-ms")
			w.Expect(ann.Number, "ok")
		})
	}
}
