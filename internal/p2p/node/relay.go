package node

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	ma "github.com/multiformats/go-multiaddr"

	"claw/internal/p2p"
	"claw/internal/text"
)

// A Relay joins the peers that it is given, with no limit on time or bytes, and serves nobody else.
type Relay struct {
	Peers  []string `arg:"" name:"peer" help:"The peer id or pairing payload of each gateway that may use the relay."`
	Listen []string `default:"/ip4/0.0.0.0/tcp/7880,/ip4/0.0.0.0/udp/7880/quic-v1" help:"Multiaddresses to listen on."`
	Key    string   `default:"${key}" type:"path" help:"The file with the relay's identity, made at the first start."`
}

// Serve prints the relay's addresses, one a line, and relays until ctx ends.
func (r Relay) Serve(ctx context.Context, out io.Writer) error {
	allowed := allowList{}
	for _, given := range r.Peers {
		if p, err := p2p.ParsePayload(given); err == nil {
			given = p.ID
		}
		id, err := peer.Decode(given)
		if err != nil {
			return fmt.Errorf("%q is neither a peer id nor a whole pairing payload", text.Line(given, 60))
		}
		allowed[id] = true
	}
	seed, err := p2p.LoadKey(r.Key)
	if err != nil {
		return err
	}
	host, err := newHost(seed)
	if err != nil {
		return err
	}
	defer host.Close()
	resources := relay.DefaultResources()
	resources.MaxReservations, resources.MaxReservationsPerIP, resources.MaxReservationsPerASN = len(allowed), len(allowed), len(allowed)
	resources.MaxCircuits, resources.BufferSize = max(resources.MaxCircuits, 4*len(allowed)), 32<<10
	service, err := relay.New(host, relay.WithResources(resources), relay.WithInfiniteLimits(), relay.WithACL(allowed))
	if err != nil {
		return err
	}
	defer service.Close()
	if err := listenOn(host, r.Listen); err != nil {
		return err
	}
	fmt.Fprintln(out, strings.Join(withID(publicAddrs(host), host.ID()), "\n"))
	<-ctx.Done()
	return nil
}

type allowList map[peer.ID]bool

func (g allowList) AllowReserve(id peer.ID, _ ma.Multiaddr) bool { return g[id] }

func (g allowList) AllowConnect(from peer.ID, _ ma.Multiaddr, to peer.ID) bool {
	return g[from] && g[to]
}
