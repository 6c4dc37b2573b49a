package mqtt

import (
	"context"
	"log/slog"
	"sync"

	paho "github.com/eclipse/paho.mqtt.golang"

	"claw/internal/clock"
)

// Past either bound, messages of QoS 0 are dropped. Those of QoS 1 are
// bounded by the broker, which sends only so many that are not acknowledged.
const (
	maxBacklog      = 1000
	maxBacklogBytes = 16 << 20
)

// A backlog holds messages between the client and the gateway. The client's
// handler must never block, or the broker's receipts for our replies would wait behind it.
type backlog struct {
	mu       sync.Mutex
	messages []paho.Message
	bytes    int
	dropping bool // it has been logged
	added    clock.Bell
}

func newBacklog() *backlog { return &backlog{added: clock.NewBell()} }

func (b *backlog) add(m paho.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	full := len(b.messages) >= maxBacklog || b.bytes >= maxBacklogBytes
	if full && m.Qos() == 0 {
		if !b.dropping {
			slog.Warn("commands of QoS 0 come too fast, and some are dropped; publish with QoS 1", "channel", Name)
		}
		b.dropping = true
		return
	}
	b.messages, b.bytes = append(b.messages, m), b.bytes+len(m.Payload())
	b.added.Ring()
}

func (b *backlog) next(ctx context.Context) (paho.Message, error) {
	for ctx.Err() == nil {
		if m := b.pop(); m != nil {
			return m, nil
		}
		b.added.Wait(ctx)
	}
	return nil, context.Cause(ctx)
}

func (b *backlog) pop() paho.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.messages) == 0 {
		b.dropping = false
		return nil
	}
	m := b.messages[0]
	b.messages[0] = nil // or its payload would stay in memory
	b.messages, b.bytes = b.messages[1:], b.bytes-len(m.Payload())
	return m
}
