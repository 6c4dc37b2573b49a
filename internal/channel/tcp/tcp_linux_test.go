package tcp

import (
	"errors"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"claw/internal/gateway"
)

func control(t *testing.T, socket *net.TCPConn, fn func(fd int) error) {
	raw, err := socket.SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) { err = fn(int(fd)) }))
	must(t, err)
}

// vanish makes the client deaf and dumb, as if its cable were pulled.
func vanish(t *testing.T, client *net.TCPConn) {
	must(t, client.SetKeepAlive(false))
	control(t, client, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}})
	})
}

func TestReplyToAHalfOpenConnectionIsKept(t *testing.T) {
	client, c := greet(t, 100*time.Millisecond)
	vanish(t, client)
	if err := c.send(t, "short"); !errors.Is(err, gateway.ErrAway) {
		t.Fatalf("got %v", err)
	}
	wantEnd(t, c, errSlow)
}

func TestIdleHalfOpenConnectionIsFound(t *testing.T) {
	client, c := greet(t, time.Minute)
	must(t, c.send(t, "so that nothing is left for the client to send again"))
	vanish(t, client)
	control(t, c.socket.(*net.TCPConn), func(fd int) (err error) { // only the waits are cut short
		for _, option := range []int{unix.TCP_KEEPCNT, unix.TCP_KEEPINTVL, unix.TCP_KEEPIDLE} {
			err = errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, option, 1))
		}
		return err
	})
	wantEnd(t, c, unix.ETIMEDOUT)
}
