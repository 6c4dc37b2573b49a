package node

import (
	"context"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	ma "github.com/multiformats/go-multiaddr"

	"claw/internal/clock"
)

const maxReserveWait = 15 * time.Second // between two tries

// A reservation is a place at a relay, through which the node can be dialled.
type reservation struct {
	held           bool
	failure        error
	seenAs         ma.Multiaddr
	connectionLost func() // ends the wait for renewal
}

// atRelay changes the reservation at a peer, if that is one of the node's relays.
func (n *node) atRelay(id peer.ID, change func(*reservation)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r := n.reservations[id]; r != nil {
		change(r)
	}
}

// keepReservation reserves, and does so again before the reservation lapses and after each broken connection.
// libp2p's AutoRelay would shun a relay for an hour after one failure, and ignore one on a private network.
func (n *node) keepReservation(relay peer.AddrInfo) {
	n.Peerstore().AddAddrs(relay.ID, relay.Addrs, peerstore.PermanentAddrTTL)
	for failures := 1; n.life.Err() == nil; failures++ {
		if n.holdReservation(relay) {
			failures = 0
		}
		clock.Sleep(n.life, clock.Backoff(failures, maxReserveWait))
	}
}

// holdReservation reserves and, if that works, waits until it is time to do so again.
func (n *node) holdReservation(relay peer.AddrInfo) (held bool) {
	connection, connectionLost := context.WithCancel(n.life)
	defer connectionLost()
	n.atRelay(relay.ID, func(r *reservation) { r.connectionLost = connectionLost })
	lapses, err := n.reserve(relay)
	n.atRelay(relay.ID, func(r *reservation) { r.held, r.failure = err == nil, err })
	if err == nil && !clock.Sleep(connection, time.Until(lapses)/2) {
		n.atRelay(relay.ID, func(r *reservation) { r.held = false })
	}
	return err == nil
}

func (n *node) reserve(relay peer.AddrInfo) (lapses time.Time, err error) {
	ctx, cancel := context.WithTimeout(n.life, 2*dialTimeout)
	defer cancel()
	if err := n.dial(ctx, relay.ID); err != nil {
		return lapses, err
	}
	granted, err := circuit.Reserve(ctx, n, relay)
	if err != nil {
		return lapses, err
	}
	return granted.Expiration, nil
}

// circuits are the addresses of any peer behind a relay.
func circuits(relay peer.AddrInfo) (addrs []ma.Multiaddr) {
	for _, addr := range relay.Addrs {
		addrs = append(addrs, addr.Encapsulate(ma.StringCast("/p2p/"+relay.ID.String()+"/p2p-circuit")))
	}
	return addrs
}
