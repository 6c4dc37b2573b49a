// Package node is claw-p2p: a libp2p host that carries HTTP requests between
// gateways, and the relay through which those behind NATs meet.
package node

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"sync"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
	"github.com/libp2p/go-libp2p/p2p/protocol/identify"
	quic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"claw/internal/companion"
	"claw/internal/p2p"
)

// A node is the companion's host.
type node struct {
	host.Host
	life   context.Context
	relays []peer.AddrInfo

	mu           sync.Mutex
	puncher      *holepunch.Service
	met          map[peer.ID]*contact
	reservations map[peer.ID]*reservation // by relay
	discovery    bool
	discoveryErr error // why there is no discovery
}

// Serve is the companion's session.
func Serve(ctx context.Context, link *companion.Link) error {
	started := make(chan *node, 1)
	p2p.Start.Handle(link, func(_ context.Context, identity p2p.Identity) (p2p.State, error) {
		n, err := start(ctx, identity)
		if err != nil {
			return p2p.State{}, err
		}
		started <- n
		p2p.Listen.Handle(link, n.listen)
		p2p.Look.Handle(link, func(context.Context, companion.None) (p2p.State, error) { return n.state(), nil })
		p2p.Ping.Handle(link, n.ping)
		p2p.Check.Handle(link, func(_ context.Context, p p2p.Peer) (string, error) {
			info, err := parsePeer(p)
			return info.ID.String(), err
		})
		n.carry(link)
		return n.state(), nil
	})
	link.Serve()
	<-ctx.Done()
	select {
	case n := <-started:
		return n.Close() // so that peers hear of the end at once
	default:
		return nil
	}
}

// newHost makes a host that listens nowhere yet and contacts nobody by itself.
func newHost(seed []byte) (host.Host, error) {
	key, err := crypto.UnmarshalEd25519PrivateKey(ed25519.NewKeyFromSeed(seed))
	if err != nil {
		return nil, err
	}
	limits := rcmgr.DefaultLimits
	libp2p.SetDefaultServiceLimits(&limits)
	for _, carried := range []protocol.ID{wholeProtocol, piecesProtocol} { // each task holds a stream, and the default is 64
		limits.AddProtocolPeerLimit(carried, rcmgr.BaseLimit{Streams: 1024, StreamsInbound: 512, StreamsOutbound: 512, Memory: 256 << 20}, rcmgr.BaseLimitIncrease{})
	}
	resources, err := rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits.AutoScale()), rcmgr.WithMetricsDisabled())
	if err != nil {
		return nil, err
	}
	return libp2p.New(
		libp2p.Identity(key), libp2p.UserAgent(p2p.Program), libp2p.ResourceManager(resources), libp2p.DisableMetrics(),
		libp2p.Transport(tcp.NewTCPTransport), libp2p.Transport(quic.NewTransport),
		libp2p.NoListenAddrs, libp2p.EnableRelay(),
		libp2p.SwarmOpts(swarm.WithDialRanker(swarm.NoDelayDialRanker)), // by default a relay is tried half a second late
	)
}

func start(life context.Context, identity p2p.Identity) (n *node, err error) {
	n = &node{life: life, met: map[peer.ID]*contact{}, reservations: map[peer.ID]*reservation{}}
	relays, err := parseAddrs(identity.Relays)
	if err == nil {
		n.relays, err = peer.AddrInfosFromP2pAddrs(relays...)
	}
	if err != nil {
		return nil, fmt.Errorf("[a2a].relays: %w", err)
	}
	for _, relay := range n.relays {
		n.reservations[relay.ID] = &reservation{connectionLost: func() {}}
	}
	if n.Host, err = newHost(identity.Key); err != nil {
		return nil, err
	}
	return n, n.watch()
}

func (n *node) listen(_ context.Context, how p2p.Listening) (_ p2p.State, err error) {
	if err := listenOn(n, how.Addrs); err != nil {
		return p2p.State{}, fmt.Errorf("[a2a].listen: %w", err)
	}
	if len(n.relays) > 0 && len(how.Addrs) > 0 {
		puncher, err := holepunch.NewService(n, n.Host.(interface{ IDService() identify.IDService }).IDService(), n.punchAddrs)
		if err != nil {
			return p2p.State{}, err
		}
		n.locked(func() { n.puncher = puncher })
	}
	for _, relay := range n.relays {
		go n.keepReservation(relay)
	}
	if how.Discovery && len(ma.FilterAddrs(n.Addrs(), notLoopback)) > 0 {
		err := mdns.NewMdnsService(n, "_claw-a2a._udp", n).Start() // it ends with the process
		n.locked(func() { n.discovery, n.discoveryErr = err == nil, err })
	}
	return n.state(), nil
}

// listenOn takes the addresses one by one: given several, libp2p keeps quiet about those that fail.
func listenOn(h host.Host, given []string) error {
	addrs, err := parseAddrs(given)
	for _, addr := range addrs {
		if err := h.Network().Listen(addr); err != nil {
			return fmt.Errorf("cannot listen on %s: %w", addr, err)
		}
	}
	return err
}

func (n *node) locked(fn func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	fn()
}

func notLoopback(addr ma.Multiaddr) bool { return !manet.IsIPLoopback(addr) }

func direct(addr ma.Multiaddr) bool {
	_, err := addr.ValueForProtocol(ma.P_CIRCUIT)
	return err != nil
}

// publicAddrs are a host's own addresses as others should get them: on loopback only if it has no others.
func publicAddrs(h host.Host) []ma.Multiaddr {
	if outside := ma.FilterAddrs(h.Addrs(), notLoopback); len(outside) > 0 {
		return outside
	}
	return h.Addrs()
}

func parseAddrs(given []string) (addrs []ma.Multiaddr, err error) {
	for _, text := range given {
		addr, err := ma.NewMultiaddr(text)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func parsePeer(p p2p.Peer) (info peer.AddrInfo, err error) {
	if info.ID, err = peer.Decode(p.ID); err != nil {
		return info, errors.New("that is not a peer id")
	}
	addrs, err := parseAddrs(p.Addrs)
	for _, addr := range addrs {
		if where, _ := peer.SplitAddr(addr); where != nil {
			info.Addrs = append(info.Addrs, where)
		}
	}
	return info, err
}

// withID writes addresses with a peer's id at their end.
func withID(addrs []ma.Multiaddr, id peer.ID) []string {
	written := []string{}
	for _, addr := range addrs {
		written = append(written, addr.String()+"/p2p/"+id.String())
	}
	return written
}
