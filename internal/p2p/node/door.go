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

// A door is the net.Listener for peers' requests. Anyone can make up ids, so all
// strangers share one small allowance, and cannot use up the room of trusted peers.
type door struct {
	node      *node
	link      *companion.Link
	strangers *rate.Limiter // of streams
	accepted  chan net.Conn
}

func newDoor(n *node, link *companion.Link) *door {
	d := &door{node: n, link: link, strangers: rate.NewLimiter(4, 64), accepted: make(chan net.Conn, maxPieced)}
	n.SetStreamHandler(wholeProtocol, d.guard(func(stream network.Stream, _ bool) { d.enter(stream.Conn().RemotePeer(), stream) }))
	n.SetStreamHandler(piecesProtocol, d.guard((&assembler{enter: d.enter, conns: map[string]*pieced{}}).take))
	return d
}

func (d *door) guard(handle func(stream network.Stream, trusted bool)) network.StreamHandler {
	return func(stream network.Stream) {
		switch {
		case d.trusts(stream.Conn().RemotePeer()):
			handle(stream, true)
		case d.strangers.Allow():
			time.AfterFunc(strangerStay, func() { _ = stream.Reset() })
			handle(stream, false)
		default:
			_ = stream.Reset()
		}
	}
}

// trusts asks claw, and remembers a yes for a minute. claw itself checks every request.
func (d *door) trusts(id peer.ID) (trusted bool) {
	if d.node.meet(id, func(c *contact) { trusted = time.Since(c.vouched) < time.Minute }); trusted {
		return true
	}
	ctx, cancel := context.WithTimeout(d.node.life, dialPatience)
	defer cancel()
	if trusted, _ = p2p.Trusts.Do(ctx, d.link, id.String()); trusted {
		d.node.meet(id, func(c *contact) { c.vouched = time.Now() })
	}
	return trusted
}

func (d *door) enter(from peer.ID, w wire) { d.accepted <- fromPeer{w, peerAddr(from.String())} }

func (d *door) Accept() (net.Conn, error) { return <-d.accepted, nil }
func (d *door) Close() error              { return nil }
func (d *door) Addr() net.Addr            { return peerAddr("") }

// A wire is a net.Conn without addresses.
type wire interface {
	io.ReadWriteCloser
	SetDeadline(time.Time) error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// fromPeer is a connection whose remote address is its peer's id.
type fromPeer struct {
	wire
	id peerAddr
}

func (c fromPeer) LocalAddr() net.Addr  { return peerAddr("") }
func (c fromPeer) RemoteAddr() net.Addr { return c.id }

type peerAddr string

func (a peerAddr) Network() string { return "libp2p" }
func (a peerAddr) String() string  { return string(a) }
