//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"claw/e2e/rig"
	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store"
)

// gauge reads one sample from a gateway whose metrics token is "bench".
func gauge(b *testing.B, g *rig.Gateway, name string) (value float64) {
	request, err := http.NewRequest(http.MethodGet, g.URL+"/metrics", nil)
	rig.Must(b, err)
	request.Header.Set("Authorization", "Bearer bench")
	response, err := http.DefaultClient.Do(request)
	rig.Must(b, err)
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	_, err = fmt.Sscan(rest, &value)
	rig.Must(b, err)
	return value
}

// BenchmarkTenThousandUsers has each user connect and take one turn, 1,000 at a time, with a paid model that takes a second.
func BenchmarkTenThousandUsers(b *testing.B) {
	const users, inFlight = 10_000, 1000
	for _, setup := range []struct {
		name     string
		gateways int
	}{{"SQLite", 1}, {"PostgreSQL_1_gateway", 1}, {"PostgreSQL_3_gateways", 3}} {
		b.Run(setup.name, func(b *testing.B) {
			database, databaseCPU := "", func() time.Duration { return 0 }
			if setup.name != "SQLite" {
				server := rig.StartPostgres(b)
				database, databaseCPU = server.URL, server.CPU
			}
			gateways, _ := rig.Cluster(b, database, setup.gateways, "[server]\nmetrics_token = \"bench\"\n"+instant(b, func(modeltest.Request) modeltest.Reply {
				time.Sleep(time.Second)
				return modeltest.Text("ok")
			}))
			tokens := addMembers(b, gateways[0], users)

			times := make([]time.Duration, users)
			var next atomic.Int64
			var talking sync.WaitGroup
			began, before := time.Now(), databaseCPU()
			for worker := range inFlight {
				talking.Go(func() {
					time.Sleep(time.Duration(worker) * time.Second / inFlight)
					for i := next.Add(1) - 1; i < users; i = next.Add(1) - 1 {
						var err error
						if times[i], err = oneTurn(b.Context(), gateways[int(i)%len(gateways)], tokens[i]); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			talking.Wait()
			b.ReportMetric(users/time.Since(began).Seconds(), "turns/s")
			report(b, times)
			b.ReportMetric((databaseCPU()-before).Seconds()*1000/users, "PostgreSQL-CPU-ms/turn")
			var peak, trips float64
			var used time.Duration
			for _, g := range gateways {
				peak, trips, used = max(peak, memory(b, g, "VmHWM")), trips+gauge(b, g, "claw_database_round_trips_total"), used+cpu(b, g)
			}
			b.ReportMetric(peak, "peak-MiB/gateway")
			b.ReportMetric(used.Seconds()*1000/users, "gateway-CPU-ms/turn")
			b.ReportMetric(trips/users, "round-trips/turn")
		})
	}
}

func addMembers(b *testing.B, g *rig.Gateway, n int) []string {
	db, tokens := g.DB(), make([]string, n)
	defer db.Close()
	directory, err := access.Open(b.Context(), db, "")
	rig.Must(b, err)
	rig.Must(b, db.Write(b.Context(), func(tx *store.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			user := chat.User{ID: fmt.Sprint("user-", i), Name: "member", Rank: chat.Member}
			if err = directory.Create(tx, user); err == nil {
				tokens[i], err = directory.Issue(tx, access.Token{Kind: "access", UserID: user.ID, Expires: time.Now().Add(time.Hour)})
			}
		}
		return err
	}))
	return tokens
}

func oneTurn(ctx context.Context, g *rig.Gateway, token string) (time.Duration, error) {
	conn, _, err := websocket.Dial(ctx, g.URL+protocol.Prefix+"/ws?token="+token, nil) //nolint:bodyclose // Dial does
	if err != nil {
		return 0, err
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	began := time.Now()
	err = wsjson.Write(ctx, conn, protocol.Request{Action: "message", Content: "How should I plan the day?"})
	var frame protocol.Frame
	for err == nil && !frame.Ends() {
		err = wsjson.Read(ctx, conn, &frame)
	}
	if frame.Type == protocol.Error {
		err = fmt.Errorf("the turn failed: %s", frame.Message)
	}
	return time.Since(began), err
}
