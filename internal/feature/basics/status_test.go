package basics

import (
	"testing"
	"time"

	"claw/internal/agent"
)

func TestStatusBlocks(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{sessionStatus(agent.Status{Messages: 45, Tokens: 12_500, Window: 200_000}), "Session Status\n  Messages: 45\n  Tokens: 12,500 / 200,000 (6.3%)\n  Compactions: 0"},
		{compactionHealth(agent.Status{PendingRetries: 1}), "Compaction Health\n  LLM: unavailable\n  Pending retries: 1"},
		{uptime(59 * time.Second), "59s"},
		{uptime(61 * time.Second), "1m 1s"},
		{uptime(83 * time.Minute), "1h 23m"},
		{uptime(49 * time.Hour), "2d 1h 0m"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
