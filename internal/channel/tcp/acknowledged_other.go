//go:build !linux

package tcp

import (
	"net"
	"time"
)

// acknowledged cannot see the send queue here, so it takes it that a reset would have come by now.
func acknowledged(_ *net.TCPConn, written time.Time) bool {
	return time.Since(written) > 200*time.Millisecond
}
