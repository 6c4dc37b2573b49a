package shell

import (
	"context"
	"fmt"
	"time"

	"claw/internal/clock"
)

const (
	memoryKiB    = 4 << 20 // of each process
	measureEvery = 2 * time.Second
)

// ration keeps a command from filling the disk that the database is on. It lets no file grow
// past the room that is left, and ends the context once all together have.
// With no room left a command still runs, so that it can delete.
func (s *Shell) ration(ctx context.Context, space string, limit int64, command string) (context.Context, string, context.CancelFunc) {
	before := s.Spaces.Used(space)
	room := max(0, limit-before) >> 10 // in KiB, as bash counts; another sh allows half
	limits := fmt.Sprintf("ulimit -f %d; ulimit -d %d 2>/dev/null; ", room, memoryKiB)
	if room == 0 {
		limits += "echo '[The workspace is full: no file can be written until some are deleted.]'; "
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for clock.Sleep(ctx, measureEvery) {
			if s.Spaces.Used(space) > max(limit, before) {
				cancel(fmt.Errorf("killed, as the workspace holds more than its %d MB", limit>>20))
			}
		}
	}()
	return ctx, limits + command, func() { cancel(nil) }
}
