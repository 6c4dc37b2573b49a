package sandbox

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// pin opens a path that had no links when it was planned, and fails if it has one now:
// a command that is still running could have put it there. What is granted is the descriptor.
// It goes name by name, since systemd's RestrictSUIDSGID forbids openat2.
func pin(real string) (*os.File, error) {
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC // which opens a link itself, and nothing below it
	fd, err := unix.Open("/", flags, 0)
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsFuncSeq(real, func(r rune) bool { return r == '/' }) {
		above := fd
		fd, err = unix.Openat(above, name, flags, 0)
		_ = unix.Close(above)
		if err != nil {
			return nil, err
		}
	}
	file := os.NewFile(uintptr(fd), real)
	if info, err := file.Stat(); err != nil || info.Mode().Type() == os.ModeSymlink {
		_ = file.Close()
		return nil, unix.ELOOP
	}
	return file, nil
}
