package tcp

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// acknowledged reports whether the socket's send queue is empty.
func acknowledged(socket *net.TCPConn, _ time.Time) (empty bool) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it fails only on a closed socket
			queued, err := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ)
			empty = err == nil && queued == 0
		})
	}
	return empty
}
