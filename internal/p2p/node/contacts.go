package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"claw/internal/p2p"
)

// maxContacts bounds what strangers can make a node remember.
const maxContacts = 1000

// A contact is a peer that the node has met.
type contact struct {
	p2p.Contact
	nearby    []ma.Multiaddr // where local discovery last found it
	upgraded  time.Time      // the last try for a direct connection
	trustedAt time.Time      // when claw last said that it trusts the peer
}

// updateContact changes what is known of a peer.
func (n *node) updateContact(id peer.ID, change func(*contact)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.met[id] == nil {
		for other := range n.met { // any one makes room
			if len(n.met) < maxContacts {
				break
			}
			delete(n.met, other)
		}
		n.met[id] = new(contact)
	}
	change(n.met[id])
}

// HandlePeerFound notes a peer on the local network. It is dialled only once claw asks for it.
func (n *node) HandlePeerFound(found peer.AddrInfo) {
	n.updateContact(found.ID, func(c *contact) { c.Seen, c.nearby = time.Now(), ma.FilterAddrs(found.Addrs, notLoopback) })
}

// watch follows connections, and what relays say of the node's own address.
func (n *node) watch() error {
	events, err := n.EventBus().Subscribe([]any{new(event.EvtPeerConnectednessChanged), new(event.EvtPeerIdentificationCompleted)})
	if err != nil {
		return err
	}
	go func() {
		for e := range events.Out() {
			switch e := e.(type) {
			case event.EvtPeerIdentificationCompleted:
				n.atRelay(e.Peer, func(r *reservation) { r.seenAs = e.ObservedAddr })
			case event.EvtPeerConnectednessChanged:
				n.noteConnection(e.Peer, e.Connectedness != network.NotConnected)
			}
		}
	}()
	return nil
}

func (n *node) noteConnection(id peer.ID, connected bool) {
	if !connected {
		n.atRelay(id, func(r *reservation) { r.connectionLost() })
	}
	n.updateContact(id, func(c *contact) {
		c.Seen = time.Now()
		if connected {
			c.ConnectedAt = c.Seen
		} else {
			c.Disconnect, c.upgraded = c.Seen, time.Time{}
		}
	})
}

// relayed reports whether every connection to a peer goes through a relay.
func (n *node) relayed(id peer.ID) bool {
	conns := n.Network().ConnsToPeer(id)
	return len(conns) > 0 && !slices.ContainsFunc(conns, func(c network.Conn) bool { return direct(c.RemoteMultiaddr()) })
}

func (n *node) state() p2p.State {
	s := p2p.State{Peer: p2p.Peer{ID: n.ID().String(), Addrs: withID(publicAddrs(n), n.ID())}, Met: map[string]p2p.Contact{}}
	for _, addr := range ma.FilterAddrs(n.Network().ListenAddresses(), direct) {
		s.ListenAddrs = append(s.ListenAddrs, addr.String())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s.Discovery = n.discovery
	if n.discoveryErr != nil {
		s.Problem = "local discovery: " + n.discoveryErr.Error()
	}
	for id, c := range n.met {
		seen := c.Contact
		seen.Addrs, seen.Connected, seen.Relayed = withID(c.nearby, id), len(n.Network().ConnsToPeer(id)) > 0, n.relayed(id)
		s.Met[id.String()] = seen
	}
	for _, relay := range n.relays {
		delete(s.Met, relay.ID.String())
		through := withID(circuits(relay), n.ID())
		s.Addrs = append(s.Addrs, through...)
		if p := n.reservations[relay.ID]; p.held {
			s.RelayAddrs = append(s.RelayAddrs, through...)
		} else if p.failure != nil {
			s.Problem = fmt.Sprintf("relay %s: %v", relay.ID, p.failure)
		}
	}
	return s
}
