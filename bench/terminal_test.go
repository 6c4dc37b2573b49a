package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/store"
)

// BenchmarkTerminalOpens times `claw` from its start until the last message and the prompt show. Starting tmux and reading its screen are in the time.
func BenchmarkTerminalOpens(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprintf("%d_messages", size), func(b *testing.B) {
			g := rig.Start(b, instant(b, nil))
			rig.Contains(b, g.Console().Ask("hello"), "ok")
			rig.Must(b, g.DB().Write(b.Context(), func(tx *store.Tx) (err error) {
				for i := 1; i <= size && err == nil; i++ {
					err = tx.Exec(`INSERT INTO log (conversation, space, kind, text, detail, created_at)
						SELECT conversation, space, $1, $2, '{}', created_at FROM log ORDER BY id LIMIT 1`,
						[]string{"assistant", "user"}[i%2], fmt.Sprintf("%s\n\nMessage %d.", strings.Repeat("Some **words** here. ", 15), i))
				}
				return err
			}))
			var times []time.Duration
			for range 10 {
				began := time.Now()
				term := g.Terminal(100, 40)
				term.Wait(fmt.Sprintf("Message %d.", size), "❯")
				times = append(times, time.Since(began))
				term.Say("exit")
				term.Wait("exit status 0")
			}
			report(b, times)
		})
	}
}
