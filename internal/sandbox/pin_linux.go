package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// pin opens a path that had no links when it was planned, and fails if it has one now:
// a command that is still running could have put it there. What is granted is the descriptor.
func pin(real string) (*os.File, error) {
	file, err := os.OpenFile(real, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	// openat2 could refuse links by itself, but systemd's RestrictSUIDSGID forbids that call.
	if opened, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())); opened != real {
		_ = file.Close()
		return nil, fmt.Errorf("%s was moved while the sandbox was set up", real)
	}
	return file, nil
}
