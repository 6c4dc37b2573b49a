package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/ping"
	ma "github.com/multiformats/go-multiaddr"

	"claw/internal/p2p"
)

const (
	dialTimeout = 15 * time.Second
	// A peer that is reached through a relay gets one try at a direct connection this often, while it is in use.
	upgradeEvery = 30 * time.Second
)

// reach connects to a peer by whichever path answers first.
func (n *node) reach(ctx context.Context, p p2p.Peer) (peer.ID, error) {
	info, err := parsePeer(p)
	if err != nil {
		return "", err
	}
	for _, relay := range n.relays {
		info.Addrs = append(info.Addrs, circuits(relay)...)
	}
	n.updateContact(info.ID, func(c *contact) { info.Addrs = append(info.Addrs, c.nearby...) })
	n.Peerstore().AddAddrs(info.ID, info.Addrs, peerstore.AddressTTL) // with a shorter life they would go with the first broken connection
	return info.ID, n.connect(ctx, info.ID)
}

// connect dials unless there is a connection, and starts the upgrade of a relayed one.
func (n *node) connect(ctx context.Context, id peer.ID) error {
	if err := n.dial(ctx, id); err != nil {
		return err
	}
	n.upgrade(id)
	return nil
}

func (n *node) dial(ctx context.Context, id peer.ID) error {
	ctx, cancel := context.WithTimeout(network.WithAllowLimitedConn(ctx, "a2a"), dialTimeout)
	defer cancel()
	n.ConnManager().Protect(id, "a2a")
	// Callers pace themselves; libp2p's own back-off would refuse a peer that is back for minutes.
	backoff := n.Network().(*swarm.Swarm).Backoff()
	backoff.Clear(id)
	for _, relay := range n.relays {
		backoff.Clear(relay.ID)
	}
	return explain(n.Connect(ctx, peer.AddrInfo{ID: id}))
}

// explain turns libp2p's list of failed dials into one line.
func explain(err error) error {
	failed, ok := errors.AsType[*swarm.DialError](err)
	if !ok {
		return err
	}
	var causes []string
	for _, attempt := range failed.DialErrors {
		cause := attempt.Cause.Error()
		if errors.Is(attempt.Cause, context.DeadlineExceeded) {
			cause = "no answer"
		}
		causes = append(causes, strings.TrimSpace(cause[strings.LastIndex(cause, ": ")+1:]))
	}
	if len(causes) == 0 {
		return failed.Cause
	}
	slices.Sort(causes)
	return fmt.Errorf("none of its addresses works (%s)", strings.Join(slices.Compact(causes), "; "))
}

// upgrade tries in the background to replace a relayed path: by a plain dial, and then by punching a hole.
// Both ends call it, since only the one that was dialled may start a punch.
func (n *node) upgrade(id peer.ID) {
	if !n.relayed(id) {
		return
	}
	n.updateContact(id, func(c *contact) {
		if time.Since(c.upgraded) < upgradeEvery {
			return
		}
		c.upgraded = time.Now()
		puncher := n.puncher
		go func() {
			ctx, cancel := context.WithTimeout(network.WithForceDirectDial(n.life, "upgrade"), 3*time.Second)
			defer cancel()
			if n.Connect(ctx, peer.AddrInfo{ID: id}) != nil && puncher != nil {
				_ = puncher.DirectConnect(id) // the relay goes on serving
			}
		}()
	})
}

// punchAddrs are the addresses to offer for a punch: the node's own, and those from which its relays see it.
func (n *node) punchAddrs() []ma.Multiaddr {
	own := publicAddrs(n)
	addrs := slices.Clone(own)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.reservations {
		if len(p.seenAs) == 0 {
			continue
		}
		addrs = append(addrs, p.seenAs)
		// A relay sees one transport, and the peer's may see the other. Most NATs keep a port's number.
		for _, addr := range own {
			if addr[0].Code() == p.seenAs[0].Code() {
				addrs = append(addrs, slices.Concat(p.seenAs[:1], addr[1:]))
			}
		}
	}
	return ma.Unique(addrs)
}

func (n *node) ping(ctx context.Context, p p2p.Peer) (p2p.Pong, error) {
	id, err := n.reach(ctx, p)
	if err != nil {
		return p2p.Pong{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	relayed := n.relayed(id)
	result, answered := <-ping.Ping(ctx, n, id)
	if !answered {
		return p2p.Pong{}, errors.New("it is connected, but does not answer")
	}
	return p2p.Pong{Latency: result.RTT, Relayed: relayed}, result.Error
}
