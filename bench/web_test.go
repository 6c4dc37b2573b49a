package main

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"claw/e2e/browser"
	"claw/e2e/rig"
	"claw/internal/store"
)

// BenchmarkWebPage times the chat from the start of its loading until it shows its messages and takes input,
// with the browser's cache empty and then filled, and weighs all that the first load fetched.
func BenchmarkWebPage(b *testing.B) {
	chromium := browser.Start(b)
	for _, messages := range []int{2, 10_000, 100_000} {
		b.Run(fmt.Sprint(messages, "_messages"), func(b *testing.B) {
			g := rig.Start(b, instant(b, nil))
			rig.Open(b, g.Owner(), url.Values{"session_id": {"long"}}).Ask("hello")
			rig.Must(b, g.DB().Write(b.Context(), func(tx *store.Tx) error {
				return tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < $1)
					INSERT INTO log (conversation, space, kind, text, detail, created_at)
					SELECT conversation, space, CASE i % 2 WHEN 0 THEN 'user' ELSE 'assistant' END, $2, '{}', created_at + 1000 + i
					FROM n, log WHERE kind = 'user' AND i < $1 ORDER BY i`, messages, strings.Repeat("Some **words**, and `code`. ", 8)+"\n\n- one\n- two")
			}))
			page := chromium.Open(b, strings.TrimSpace(g.Run("", "web").Out))
			page.Press("hello")
			for _, cache := range []string{"cold", "warm"} {
				times := make([]time.Duration, 5)
				for i := range times {
					page.Sees(".status", "context")
					if cache == "cold" {
						page.ClearCache()
					}
					page.Reload()
					times[i] = page.Usable()
					page.Until(`document.querySelectorAll(".message").length === %d`, min(messages, 50))
				}
				b.ReportMetric(percentile(times, 50), cache+"-usable-ms")
				if cache == "cold" {
					b.ReportMetric(browser.Eval[float64](page, `performance.getEntries().reduce((sum, e) => sum + (e.transferSize ?? 0), 0)`)/1000, "KB")
				}
			}
			began := time.Now()
			rig.Must(b, g.Owner().Do(b.Context(), "GET", "/sessions?q=nowhere", nil, nil))
			b.ReportMetric(time.Since(began).Seconds()*1000, "search-ms")
		})
	}
}
