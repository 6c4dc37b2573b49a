package a2a

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"claw/internal/p2p"
	"claw/internal/store"
)

// maxListed is how many tasks a list shows.
const maxListed = 200

// inspect answers status, peers or tasks. While A2A is off, it shows what is stored.
func (f *Feature) inspect(ctx context.Context, r request) (any, error) {
	trusted, err := allPeers(f.db.Read(ctx))
	if err != nil {
		return nil, err
	}
	if r.is("tasks") {
		return f.listTasks(ctx, r, trusted)
	}
	state, down := p2p.State{}, errDisabled
	if f.Config.Enabled {
		state, down = f.nodeState(ctx)
	}
	peers := describePeers(trusted, state.Met)
	if r.is("peers") {
		return peersResult{r.Action, r.Filter, filterPeers(peers, r.Filter)}, nil
	}
	status := f.status(state, down, peers)
	status.RecentTaskCount, err = store.One(f.db.Read(ctx), store.Column[int], `SELECT COUNT(*) FROM a2a_tasks`)
	return statusResult{r.Action, status}, err
}

func (f *Feature) status(state p2p.State, down error, peers []peerInfo) statusInfo {
	relays := len(f.Config.Relays) > 0
	s := statusInfo{
		Enabled: f.Config.Enabled, ActiveTransport: "libp2p", LifecycleState: "running", RuntimeMode: "node",
		LocalPeerID: state.ID, ListenAddrs: orEmpty(state.ListenAddrs), AdvertisedAddrs: orEmpty(state.Addrs), RelayAddrs: orEmpty(state.RelayAddrs),
		Reachability: "unknown", KnownPeers: len(peers), PeerStateCounts: map[string]int{},
		StateRetentionSecs: int(f.Config.Keep.Seconds()), StartedAt: f.started, LastError: state.Problem,
		RelayClientEnabled: relays, AutoRelayEnabled: relays, HolePunchEnabled: relays, DiscoveryEnabled: state.Discovery,
	}
	switch {
	case errors.Is(down, errDisabled):
		s.ActiveTransport, s.LifecycleState, s.StartedAt = "none", "disabled", time.Time{}
	case errors.Is(down, errHTTPOnly):
		s.ActiveTransport, s.Ready = "http", true
	case errors.Is(down, errStarting):
		s.LifecycleState = "starting"
	case down != nil:
		s.LifecycleState, s.LastError = "failed", down.Error()
	case state.Problem != "":
		s.LifecycleState, s.Ready = "degraded", true
	default:
		s.Ready = true
	}
	awaitsRelay := relays && len(s.RelayAddrs) == 0 && state.Problem == ""
	s.WarmupComplete = s.Ready && !awaitsRelay
	if len(s.RelayAddrs) > 0 {
		s.Reachability = "relay"
	}
	for _, p := range peers {
		s.PeerStateCounts[p.State]++
	}
	s.TrustedPeers = len(filterPeers(peers, "trusted"))
	s.ConnectedPeers = len(filterPeers(peers, "connected"))
	s.DiscoveredPeers = len(filterPeers(peers, "discovered"))
	return s
}

// orEmpty is a slice that is [] in JSON when empty.
func orEmpty(items []string) []string { return append([]string{}, items...) }

// describePeers lists the trusted peers, and then the others that the companion has met.
func describePeers(trusted []peer, met map[string]p2p.Contact) []peerInfo {
	strangers := maps.Clone(met)
	peers := []peerInfo{}
	add := func(p peerInfo) {
		c := met[p.PeerID]
		p.Connected, p.Relayed = c.Connected, c.Relayed
		p.LastSeen, p.LastConnectedAt, p.LastDisconnectAt = c.Seen, c.ConnectedAt, c.Disconnect
		switch {
		case c.Relayed:
			p.State = "connected-relayed"
		case !p.Trusted:
			p.State = "discovered-untrusted"
		case c.Connected:
			p.State = "connected-authorized"
		case !c.Disconnect.IsZero():
			p.State = "disconnected"
		default:
			p.State = "trusted-configured"
		}
		peers = append(peers, p)
	}
	for _, p := range trusted {
		delete(strangers, p.ID)
		addrs := orEmpty(p.Addrs)
		if p.URL != "" {
			addrs = append(addrs, p.Card.Endpoint)
		}
		add(peerInfo{PeerID: p.ID, Alias: p.Alias, LocalUser: userName(p.Alias), Trusted: true, Authorized: true, Addrs: addrs})
	}
	for _, id := range slices.Sorted(maps.Keys(strangers)) {
		if !met[id].Seen.IsZero() {
			add(peerInfo{PeerID: id, Addrs: orEmpty(met[id].Addrs)})
		}
	}
	return peers
}

func filterPeers(peers []peerInfo, filter string) []peerInfo {
	return slices.DeleteFunc(slices.Clone(peers), func(p peerInfo) bool {
		return !map[string]bool{
			"all": true, "connected": p.Connected, "trusted": p.Trusted, "authorized": p.Authorized, "relayed": p.Relayed,
			"discovered": p.State == "discovered-untrusted", "disconnected": p.State == "disconnected",
		}[filter]
	})
}

func (f *Feature) listTasks(ctx context.Context, r request, trusted []peer) (_ any, err error) {
	var only peer
	if r.Peer != "" {
		if only, err = findPeer(f.db.Read(ctx), r.Peer); err != nil {
			return nil, err
		}
	}
	var where store.Where
	where.And("? IN ('', peer_id)", only.ID)
	switch r.Filter {
	case inbound, outbound:
		where.Equal("direction", r.Filter)
	case failed:
		where.Equal("state", failed)
	case "active", "resumable":
		for _, ended := range []string{completed, failed, cancelled} {
			where.And("state <> ?", ended)
		}
	}
	found, err := newestTasks(f.db.Read(ctx), &where, maxListed+1)
	aliases := map[string]string{}
	for _, p := range trusted {
		aliases[p.ID] = p.Alias
	}
	result := tasksResult{Action: r.Action, Filter: r.Filter, Peer: only.Alias, Tasks: []taskInfo{}, More: len(found) > maxListed}
	for _, t := range found[:min(len(found), maxListed)] {
		user, _ := f.Gateway.Directory.User(ctx, t.UserID) // it is gone only if the task is too
		result.Tasks = append(result.Tasks, taskInfo{
			TaskID: t.ID, PeerID: t.PeerID, Alias: cmp.Or(aliases[t.PeerID], t.PeerID), SessionKey: t.conversation(), ContextID: t.ContextID,
			State: t.State, Direction: t.Direction, Resumable: !t.ended(), LocalUser: user.Name, LastError: t.Error, UpdatedAt: t.Updated,
		})
	}
	return result, err
}
