package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/feature/hass/hasstest"
	"claw/internal/feature/schedule"
	"claw/internal/model/modeltest"
	"claw/internal/store"
)

// countTo begins a statement with the table n of the numbers i from 1 to $1.
const countTo = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1) `

// BenchmarkSchedules measures an idle gateway with many schedules, how late one more reaches the model, and the list of a user who has the most allowed.
func BenchmarkSchedules(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			reached := make(chan time.Time, 1)
			g := rig.Start(b, instant(b, func(modeltest.Request) modeltest.Reply {
				reached <- time.Now()
				return modeltest.Text("NOTHING_TO_TELL")
			}))
			var user rig.User
			db := g.DB()
			for range size / schedule.MaxPerUser {
				user = g.AddUser("member", chat.Member)
				_, err := db.Exec(b.Context(), countTo+`INSERT INTO schedules (user_id, state, next_at, created_at, alert, rule, origin, prompt)
					SELECT $2, 'waiting', CAST($3 AS BIGINT) + i * 60000, $3, FALSE, '0 9 * * 1-5', '{}', 'Summarise the news of the day.' FROM n`,
					schedule.MaxPerUser, user.ID, store.Now()+3600_000)
				rig.Must(b, err)
			}
			g.Stop()
			console := g.Start().Console()
			time.Sleep(time.Second)
			before := cpu(b, g)
			time.Sleep(5 * time.Second)
			b.ReportMetric((cpu(b, g)-before).Seconds()*1000/5, "idle-CPU-ms/s")
			b.ReportMetric(memory(b, g, "VmRSS"), "idle-MiB")

			late := make([]time.Duration, 20)
			for i := range late {
				due := time.Now().Add(300 * time.Millisecond).Truncate(time.Millisecond)
				rig.Contains(b, console.Ask("tool schedule action=create prompt=now when="+due.Format(time.RFC3339Nano)), "[OK]")
				late[i] = (<-reached).Sub(due)
			}
			b.ReportMetric(percentile(late, 50), "late-p50-ms")
			b.ReportMetric(percentile(late, 99), "late-p99-ms")

			listing := make([]time.Duration, 50)
			before = cpu(b, g)
			for i := range listing {
				began := time.Now()
				rig.Must(b, user.Do(b.Context(), http.MethodGet, "/schedules", nil, nil))
				listing[i] = time.Since(began)
			}
			b.ReportMetric(percentile(listing, 50), "list-p50-ms")
			b.ReportMetric((cpu(b, g)-before).Seconds()*1000/50, "list-CPU-ms")
		})
	}
}

// BenchmarkTaskList times pages of one user's 100,000 tasks, of which every fifth is a subtask and few have failed.
func BenchmarkTaskList(b *testing.B) {
	g := rig.Start(b, instant(b, nil))
	user := g.AddUser("member", chat.Member)
	_, err := g.DB().Exec(b.Context(), countTo+`INSERT INTO tasks (user_id, parent_id, nested, action, source_id, status, created_at, ended_at, title, delivery, result)
		SELECT $2, CASE WHEN i % 5 = 0 THEN i - 1 ELSE 0 END, i % 5 = 0, CASE i % 3 WHEN 0 THEN 'heartbeat' WHEN 1 THEN 'schedule' ELSE 'agent_task' END, 0,
			CASE WHEN i % 10007 = 0 THEN 'failed' ELSE 'completed' END, CAST($3 AS BIGINT) + i * 1000, $3, 'Summarise the news', '{}', $4 FROM n`,
		100_000, user.ID, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), strings.Repeat("Some news. ", 30))
	rig.Must(b, err)
	for _, query := range []string{"limit=50", "tree=true&limit=200", "status=failed&action=heartbeat", "include_children=true&offset=5000", "parent_id=4", "date_to=2026-01-01T01:00:00Z"} {
		b.Run(query, func(b *testing.B) {
			var page struct{ Items []struct{} }
			if rig.Must(b, user.Do(b.Context(), http.MethodGet, "/tasks?"+query, nil, &page)); len(page.Items) == 0 {
				b.Fatal("no tasks")
			}
			before := cpu(b, g)
			measure(b, 50, func(int) { rig.Must(b, user.Do(b.Context(), http.MethodGet, "/tasks?"+query, nil, nil)) })
			b.ReportMetric((cpu(b, g)-before).Seconds()*1000/50, "CPU-ms")
		})
	}
}

// counting is a model that adds up its calls and the bytes of their requests.
func counting(b *testing.B, calls, bytes *atomic.Int64) string {
	return instant(b, func(r modeltest.Request) modeltest.Reply {
		calls.Add(1)
		bytes.Add(int64(len(r.Body)))
		return modeltest.Text("ok")
	})
}

// BenchmarkIdleHeartbeat runs a day's 48 beats, a tenth of a second apart, on a note that holds only a heading.
func BenchmarkIdleHeartbeat(b *testing.B) {
	var calls, bytes atomic.Int64
	g := rig.Start(b, counting(b, &calls, &bytes)+"[heartbeat]\nevery = \"100ms\"\n")
	note := filepath.Join(g.Workspace(), "HEARTBEAT.md")
	rig.Must(b, os.WriteFile(note, []byte("# Checks\n"), 0o600))
	time.Sleep(time.Second)
	before := cpu(b, g)
	time.Sleep(48 * 100 * time.Millisecond)
	b.ReportMetric((cpu(b, g)-before).Seconds()*1000, "CPU-ms/day")
	b.ReportMetric(float64(calls.Load()), "model-calls/day")
	rig.Must(b, os.WriteFile(note, []byte("Check the disk.\n"), 0o600))
	rig.Eventually(b, "the heart proves to be beating", func() bool { return calls.Load() > 0 })
}

func connectedTo(b *testing.B, home *hasstest.StandIn, model string) (*rig.Gateway, *rig.Chat) {
	g := rig.Start(b, model+hasstest.Config(home.URL, hasstest.Token))
	console := g.Console()
	rig.Contains(b, console.Ask("tool hass action=subscribe entity=sensor.*"), "[OK]")
	return g, console
}

// BenchmarkNoisySensor changes a watched sensor 100 times a second for a minute.
func BenchmarkNoisySensor(b *testing.B) {
	var calls, bytes atomic.Int64
	home := hasstest.NewStandIn(b)
	home.Set("sensor.power", "0")
	g, console := connectedTo(b, home, counting(b, &calls, &bytes))
	before, start := cpu(b, g), time.Now()
	for i := 1; i <= 6000; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * 10 * time.Millisecond)))
		home.Set("sensor.power", fmt.Sprint(i))
	}
	rig.Eventually(b, "all is reported", func() bool {
		debug := console.Ask("/hass debug")
		return strings.Contains(debug, "Events received: 6000") && !strings.Contains(debug, "reports at")
	})
	time.Sleep(time.Second)
	b.ReportMetric(float64(calls.Load()), "model-calls")
	b.ReportMetric((cpu(b, g)-before).Seconds()*1e6/6000, "CPU-µs/change")
}

// BenchmarkLargeHome searches a home, and then changes all its entities at once under one subscription.
func BenchmarkLargeHome(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var calls, bytes atomic.Int64
			home := hasstest.NewStandIn(b)
			setAll := func(state string) {
				for i := range size {
					home.Set(fmt.Sprintf("sensor.meter_%d", i), state)
				}
			}
			setAll("0")
			g, console := connectedTo(b, home, counting(b, &calls, &bytes))
			var found string
			measure(b, 10, func(int) { found = console.Ask("tool hass action=find query=meter") })
			rig.Contains(b, found, fmt.Sprint(size, " entities match"))
			setAll("1")
			console.Notice()
			rig.Contains(b, console.Ask("/hass"), "State: connected", "Reconnects: 0")
			b.ReportMetric(float64(len(found)), "find-bytes")
			b.ReportMetric(float64(bytes.Load()/calls.Load()), "request-bytes")
			b.ReportMetric(memory(b, g, "VmHWM"), "peak-MiB")
		})
	}
}
