package store

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"claw/internal/clock"
)

const (
	noticeChannel = "claw"
	// maxPayload is a little under what NOTIFY takes.
	maxPayload = 7900
	// maxUnsent bounds the notices that wait while the database is slow.
	maxUnsent = 64 << 20
)

// notices carries Topics between gateways over LISTEN and NOTIFY. Whatever
// has gathered goes in one transaction: lines of "topic\tJSON", cut into payloads
// of "sender\tparts left\ttext".
type notices struct {
	p       *postgres
	bus     *bus
	process string
	waiting clock.Bell

	mu      sync.Mutex
	unsent  []byte
	dropped bool
}

func newNotices(p *postgres, bus *bus, process string) *notices {
	return &notices{p: p, bus: bus, process: process, waiting: clock.NewBell()}
}

func (n *notices) queue(topic string, notice any) {
	encoded, err := json.Marshal(notice)
	if err != nil {
		slog.Error("cannot encode a notice", "topic", topic, "error", err)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.unsent) < maxUnsent {
		n.unsent = fmt.Appendf(n.unsent, "%s\t%s\n", topic, encoded)
	} else {
		n.dropped = true
	}
	n.waiting.Ring()
}

func (n *notices) transmit(ctx context.Context) {
	for ctx.Err() == nil {
		n.waiting.Wait(ctx)
		if !n.flush() {
			n.p.inDoubt.Store(true)
		}
	}
}

// flush reports whether all that was queued has gone.
func (n *notices) flush() bool {
	n.mu.Lock()
	rest, dropped := string(n.unsent), n.dropped
	n.unsent, n.dropped = nil, false
	n.mu.Unlock()
	var parts []string
	for rest != "" {
		end := min(len(rest), maxPayload)
		for end < len(rest) && !utf8.RuneStart(rest[end]) {
			end--
		}
		parts, rest = append(parts, rest[:end]), rest[end:]
	}
	if len(parts) == 0 {
		return true
	}
	for i, part := range parts {
		parts[i] = fmt.Sprintf("%s\t%d\t%s", n.process, len(parts)-1-i, part)
	}
	_, err := n.p.lightly(`SELECT pg_notify($1, part) FROM unnest($2::text[]) AS part`, noticeChannel, parts)
	return err == nil && !dropped
}

func (n *notices) receive(ctx context.Context, listener *spare) {
	defer listener.drop()
	for again := false; ctx.Err() == nil; again = true {
		if conn, err := listener.get(ctx); err == nil {
			if again {
				n.bus.deliver(gapTopic, nil)
			}
			n.listen(ctx, conn)
			listener.drop()
		}
		clock.Sleep(ctx, pulse/4)
	}
}

// listen delivers the other gateways' notices until the connection fails.
func (n *notices) listen(ctx context.Context, conn *pgx.Conn) {
	var lines strings.Builder
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		sender, rest, _ := strings.Cut(notification.Payload, "\t")
		partsLeft, part, ok := strings.Cut(rest, "\t")
		if !ok || sender == n.process {
			continue
		}
		lines.WriteString(part)
		if partsLeft != "0" {
			continue
		}
		for line := range strings.Lines(lines.String()) {
			topic, encoded, _ := strings.Cut(line, "\t")
			n.bus.deliver(topic, remote(encoded))
		}
		lines.Reset()
	}
}
