package node

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"claw/internal/companion"
	"claw/internal/p2p"
)

// strangerStay is how long a stranger may hold anything here: enough to hear claw's refusal.
const strangerStay = 10 * time.Second

// A listener is the net.Listener for peers' requests. Anyone can make up ids, so all
// strangers share one small allowance, and cannot use up the room of trusted peers.
type listener struct {
	node      *node
	link      *companion.Link
	strangers *rate.Limiter // of streams
	accepted  chan net.Conn
}

func newListener(n *node, link *companion.Link) *listener {
	l := &listener{node: n, link: link, strangers: rate.NewLimiter(4, 64), accepted: make(chan net.Conn, maxPieced)}
	n.SetStreamHandler(wholeProtocol, l.guard(func(stream network.Stream, _ bool) { l.enter(stream.Conn().RemotePeer(), stream) }))
	n.SetStreamHandler(piecesProtocol, l.guard((&assembler{enter: l.enter, conns: map[string]*pieced{}}).take))
	return l
}

func (l *listener) guard(handle func(stream network.Stream, trusted bool)) network.StreamHandler {
	return func(stream network.Stream) {
		switch {
		case l.trusts(stream.Conn().RemotePeer()):
			handle(stream, true)
		case l.strangers.Allow():
			time.AfterFunc(strangerStay, func() { _ = stream.Reset() })
			handle(stream, false)
		default:
			_ = stream.Reset()
		}
	}
}

// trusts asks claw, and remembers a yes for a minute. claw itself checks every request.
func (l *listener) trusts(id peer.ID) (trusted bool) {
	l.node.updateContact(id, func(c *contact) { trusted = time.Since(c.trustedAt) < time.Minute })
	if trusted {
		return true
	}
	ctx, cancel := context.WithTimeout(l.node.life, dialTimeout)
	defer cancel()
	if trusted, _ = p2p.Trusts.Do(ctx, l.link, id.String()); trusted {
		l.node.updateContact(id, func(c *contact) { c.trustedAt = time.Now() })
	}
	return trusted
}

func (l *listener) enter(from peer.ID, w rawConn) { l.accepted <- fromPeer{w, peerAddr(from.String())} }

func (l *listener) Accept() (net.Conn, error) { return <-l.accepted, nil }
func (l *listener) Close() error              { return nil }
func (l *listener) Addr() net.Addr            { return peerAddr("") }

// A rawConn is a net.Conn without addresses.
type rawConn interface {
	io.ReadWriteCloser
	SetDeadline(time.Time) error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// fromPeer is a connection whose remote address is its peer's id.
type fromPeer struct {
	rawConn
	id peerAddr
}

func (c fromPeer) LocalAddr() net.Addr  { return peerAddr("") }
func (c fromPeer) RemoteAddr() net.Addr { return c.id }

type peerAddr string

func (a peerAddr) Network() string { return "libp2p" }
func (a peerAddr) String() string  { return string(a) }
