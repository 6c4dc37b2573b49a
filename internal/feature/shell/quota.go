package shell

import (
	"context"
	"fmt"
	"io/fs"
	"time"
)

const (
	memoryKiB    = 4 << 20 // of each process
	measureEvery = 2 * time.Second
)

// A quota keeps a command from filling the disk that the database is on.
type quota struct {
	workspace fs.FS
	limit     int64
}

func (q quota) used() (total int64) {
	_ = fs.WalkDir(q.workspace, ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil // files come and go meanwhile
	})
	return total
}

// enforce lets no file grow past the room that is left, and ends the context once all together have.
// With no room left a command still runs, so that it can delete.
func (q quota) enforce(ctx context.Context, command string) (context.Context, string, context.CancelFunc) {
	before := q.used()
	room := max(0, q.limit-before) >> 10 // in KiB, as bash counts; another sh allows half
	limits := fmt.Sprintf("ulimit -f %d; ulimit -d %d 2>/dev/null; ", room, memoryKiB)
	if room == 0 {
		limits += "echo '[The workspace is full: no file can be written until some are deleted.]'; "
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(measureEvery):
				if q.used() > max(q.limit, before) {
					cancel(fmt.Errorf("killed, as the workspace holds more than its %d MB", q.limit>>20))
				}
			}
		}
	}()
	return ctx, limits + command, func() { cancel(nil) }
}
