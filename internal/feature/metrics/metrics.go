// Package metrics tells a load balancer and Prometheus how the gateway is.
package metrics

import (
	"context"
	"crypto/subtle"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/model"
	"claw/internal/store"
)

// bounds are the upper ends of the turn histogram's buckets, in seconds.
func bounds() [8]float64 { return [...]float64{0.01, 0.1, 0.5, 1, 2.5, 10, 30, 120} }

type reporter struct {
	server   *api.Server
	chain    *model.Chain
	channels []string

	mu      sync.Mutex
	running int
	turns   map[string]int // by labels
	buckets [8]int
	count   int
	seconds float64
	usage   chat.Usage
}

// Serve adds /health/ready and, if there is a token for it, /metrics.
func Serve(server *api.Server, chain *model.Chain, channels []string) {
	r := &reporter{server: server, chain: chain, channels: channels, turns: map[string]int{}}
	server.HandleOpen("GET /health/ready", r.ready)
	if server.Config.MetricsToken != "" {
		server.HandleOpen("GET /metrics", r.metrics)
		server.Gateway.Use(r.observe)
	}
}

func (r *reporter) ready(w http.ResponseWriter, request *http.Request) error {
	ctx, cancel := context.WithTimeout(request.Context(), 2*time.Second)
	defer cancel()
	if _, err := store.One(r.server.Gateway.DB.Read(ctx), store.Column[int], `SELECT 1`); err != nil || !r.server.Ready.Load() {
		return api.Problem(http.StatusServiceUnavailable, "NOT_READY", "The gateway is stopping, or its database does not answer.")
	}
	return api.Respond(w, map[string]string{"status": "ok"})
}

func (r *reporter) observe(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (reply chat.Reply, err error) {
		began := time.Now()
		r.mu.Lock()
		r.running++
		r.mu.Unlock()
		defer func() {
			took, outcome := time.Since(began).Seconds(), "ok"
			if err != nil {
				outcome = strings.ToLower(string(chat.FailureOf(err)))
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.running--
			r.turns[fmt.Sprintf("{channel=%q,purpose=%q,outcome=%q}", turn.Message.From.Channel, turn.Message.Purpose, outcome)]++
			r.count, r.seconds, r.usage = r.count+1, r.seconds+took, r.usage.Plus(reply.Usage)
			for i, bound := range bounds() {
				if took <= bound {
					r.buckets[i]++
				}
			}
		}()
		return next(ctx, turn)
	}
}

// A page is Prometheus's text format.
type page struct {
	strings.Builder
	name string
}

func (p *page) family(name, kind, help string) *page {
	p.name = name
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	return p
}

func (p *page) sample(labels string, value any) {
	switch value {
	case true:
		value = 1
	case false:
		value = 0
	}
	fmt.Fprintf(p, "%s%s %v\n", p.name, labels, value)
}

func (r *reporter) metrics(w http.ResponseWriter, request *http.Request) error {
	if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+r.server.Config.MetricsToken)) != 1 {
		return api.Problem(http.StatusUnauthorized, "AUTH_REQUIRED", "Not authenticated: send [server].metrics_token as a bearer token")
	}
	g, p := r.server.Gateway, new(page)
	r.turnFigures(p)

	p.family("claw_channel_up", "gauge", "Whether a channel is connected.")
	for _, name := range r.channels {
		health, _ := g.Health(name)
		p.sample(fmt.Sprintf("{channel=%q}", name), health.Up)
	}
	p.family("claw_provider_up", "gauge", "Whether a provider is out of cooldown.")
	for _, provider := range r.chain.Providers() {
		class, _ := provider.Health()
		p.sample(fmt.Sprintf("{provider=%q}", provider.Name), class == "")
	}
	r.sharedFigures(request.Context(), p)
	p.family("claw_database_round_trips_total", "counter", "Round trips to PostgreSQL.").sample("", g.DB.RoundTrips())

	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	p.family("go_goroutines", "gauge", "Goroutines that exist.").sample("", runtime.NumGoroutine())
	p.family("go_memstats_heap_inuse_bytes", "gauge", "Bytes of heap in use.").sample("", memory.HeapInuse)

	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, err := io.WriteString(w, p.String())
	return err
}

// sharedFigures are those of all the gateways on the database.
func (r *reporter) sharedFigures(ctx context.Context, p *page) {
	type figures struct{ inbox, outbox, spent int64 }
	all, err := store.One(r.server.Gateway.DB.Read(ctx), func(f *figures) []any { return []any{&f.inbox, &f.outbox, &f.spent} },
		`SELECT (SELECT COUNT(*) FROM inbox), (SELECT COUNT(*) FROM outbox), COALESCE((SELECT SUM(cost) FROM spend_totals WHERE day = $1), 0)`,
		time.Now().Format(time.DateOnly))
	p.family("claw_database_up", "gauge", "Whether the database answers.").sample("", err == nil)
	if err == nil {
		p.family("claw_inbox_messages", "gauge", "Messages not yet answered, on all gateways.").sample("", all.inbox)
		p.family("claw_outbox_replies", "gauge", "Replies not yet sent, on all gateways.").sample("", all.outbox)
		p.family("claw_spent_today_usd", "gauge", "Today's spending, on all gateways.").sample("", chat.Money(all.spent).Dollars())
	}
}

func (r *reporter) turnFigures(p *page) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.family("claw_turns_running", "gauge", "Turns in progress.").sample("", r.running)
	p.family("claw_turns_total", "counter", "Turns that have ended.")
	for _, labels := range slices.Sorted(maps.Keys(r.turns)) {
		p.sample(labels, r.turns[labels])
	}
	p.family("claw_turn_seconds", "histogram", "How long turns took.")
	for i, bound := range bounds() {
		p.sample(fmt.Sprintf(`_bucket{le="%v"}`, bound), r.buckets[i])
	}
	p.sample(`_bucket{le="+Inf"}`, r.count)
	p.sample("_sum", r.seconds)
	p.sample("_count", r.count)
	p.family("claw_tokens_total", "counter", "Tokens that turns used.")
	p.sample(`{kind="input"}`, r.usage.Input+r.usage.CacheWrite)
	p.sample(`{kind="cached"}`, r.usage.CacheRead)
	p.sample(`{kind="output"}`, r.usage.Output)
}
