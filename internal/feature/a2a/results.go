package a2a

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"claw/internal/p2p"
)

// statusInfo is how A2A stands.
type statusInfo struct {
	Enabled         bool   `json:"enabled"`
	ActiveTransport string `json:"activeTransport"`
	// LifecycleState is disabled, starting, running, degraded (usable, but see LastError) or failed.
	LifecycleState     string         `json:"lifecycleState"`
	Ready              bool           `json:"ready"`
	WarmupComplete     bool           `json:"warmupComplete"` // the relays have been tried
	RuntimeMode        string         `json:"runtimeMode"`
	LocalPeerID        string         `json:"localPeerId"`
	ListenAddrs        []string       `json:"listenAddrs"`
	AdvertisedAddrs    []string       `json:"advertisedAddrs"`
	RelayAddrs         []string       `json:"relayAddrs"`
	Reachability       string         `json:"reachability"`
	BootstrapPeers     int            `json:"bootstrapPeers"` // Claw has none
	TrustedPeers       int            `json:"trustedPeers"`
	KnownPeers         int            `json:"knownPeers"`
	ConnectedPeers     int            `json:"connectedPeers"`
	DiscoveredPeers    int            `json:"discoveredPeers"`
	PeerStateCounts    map[string]int `json:"peerStateCounts"`
	RecentTaskCount    int            `json:"recentTaskCount"`
	StateRetentionSecs int            `json:"stateRetentionSecs"`
	StartedAt          time.Time      `json:"startedAt,omitzero"`
	LastError          string         `json:"lastError,omitempty"`
	RelayClientEnabled bool           `json:"relayClientEnabled"`
	RelayServerEnabled bool           `json:"relayServerEnabled"` // a relay is a process of its own
	AutoRelayEnabled   bool           `json:"autoRelayEnabled"`
	HolePunchEnabled   bool           `json:"holePunchEnabled"`
	DiscoveryEnabled   bool           `json:"discoveryEnabled"`
}

// A peerInfo is another agent, trusted or only seen.
type peerInfo struct {
	PeerID           string    `json:"peerId"`
	Alias            string    `json:"alias,omitempty"`
	LocalUser        string    `json:"localUser,omitempty"`
	State            string    `json:"state"`
	Connected        bool      `json:"connected"`
	Relayed          bool      `json:"relayed"`
	Trusted          bool      `json:"trusted"`
	Authorized       bool      `json:"authorized"`
	LastSeen         time.Time `json:"lastSeen,omitzero"`
	LastConnectedAt  time.Time `json:"lastConnectedAt,omitzero"`
	LastDisconnectAt time.Time `json:"lastDisconnectAt,omitzero"`
	Addrs            []string  `json:"addrs"`
}

// A taskInfo is a line of the list of tasks.
type taskInfo struct {
	TaskID     string    `json:"taskId"`
	PeerID     string    `json:"peerId"`
	Alias      string    `json:"alias"` // the peer's id, once it is no longer trusted
	SessionKey string    `json:"sessionKey"`
	ContextID  string    `json:"contextId"`
	State      string    `json:"state"`
	Direction  string    `json:"direction"`
	Resumable  bool      `json:"resumable"`
	LocalUser  string    `json:"localUser"`
	LastError  string    `json:"lastError,omitempty"`
	UpdatedAt  time.Time `json:"updatedAt"`
}

// A report is a result's text: a heading, and a line for each fact.
type report []string

// add writes a line for each value that is not empty.
func (p *report) add(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			*p = append(*p, label+": "+value)
		}
	}
}

func (p report) String() string { return strings.Join(p, "\n") }

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

type statusResult struct {
	Action string     `json:"action"`
	Status statusInfo `json:"status"`
}

func (r statusResult) String() string {
	s, p := r.Status, report{"A2A Status"}
	p.add("State", s.LifecycleState)
	p.add("Ready", yesOrNo(s.Ready))
	p.add("Transport", s.ActiveTransport)
	p.add("PeerID", s.LocalPeerID)
	p.add("Listen", s.ListenAddrs...)
	p.add("Relay", s.RelayAddrs...)
	p.add("Peers", fmt.Sprintf("%d trusted, %d connected, %d discovered", s.TrustedPeers, s.ConnectedPeers, s.DiscoveredPeers))
	p.add("Tasks", fmt.Sprint(s.RecentTaskCount))
	p.add("Error", s.LastError)
	return p.String()
}

type peersResult struct {
	Action string     `json:"action"`
	Filter string     `json:"filter"`
	Peers  []peerInfo `json:"peers"`
}

func (r peersResult) String() string {
	p := report{"A2A Peers"}
	for _, peer := range r.Peers {
		line := cmp.Or(peer.Alias, peer.PeerID) + " - " + peer.State
		if peer.LocalUser != "" {
			line += " (user=" + peer.LocalUser + ")"
		}
		if peer.Relayed {
			line += " [relayed]"
		}
		p = append(p, line)
	}
	if len(r.Peers) == 0 {
		p = append(p, "None.")
	}
	return p.String()
}

type tasksResult struct {
	Action string     `json:"action"`
	Filter string     `json:"filter"`
	Peer   string     `json:"peer,omitempty"`
	Tasks  []taskInfo `json:"tasks"`
	More   bool       `json:"more,omitempty"`
}

func (r tasksResult) String() string {
	p := report{"A2A Tasks"}
	for _, t := range r.Tasks {
		p = append(p, fmt.Sprintf("%s - %s [%s] peer=%s resumable=%s", t.TaskID, t.State, t.Direction, t.Alias, yesOrNo(t.Resumable)))
	}
	if len(r.Tasks) == 0 {
		p = append(p, "None.")
	} else if r.More {
		p = append(p, fmt.Sprintf("These are the newest %d.", len(r.Tasks)))
	}
	return p.String()
}

type pairResult struct {
	Action  string   `json:"action"`
	Pairing p2p.Peer `json:"pairing"`
	Payload string   `json:"payload"`
}

func (r pairResult) String() string {
	p := report{"A2A Pairing Payload"}
	p.add("PeerID", r.Pairing.ID)
	p.add("Addr", r.Pairing.Addrs...)
	p.add("Payload", r.Payload)
	return append(p, "On the other gateway, run /a2a trust ALIAS PAYLOAD.").String()
}

type pingResult struct {
	Action string `json:"action"`
	Peer   string `json:"peer"`
	Result pong   `json:"result"`
}

type pong struct {
	PeerID  string `json:"peerId"`
	Success bool   `json:"success"`
	Latency string `json:"latency"`
	Relayed bool   `json:"relayed"`
	Message string `json:"message"`
}

func (r pingResult) String() string {
	line := fmt.Sprintf("A2A ping %s: %s (%s)", r.Result.PeerID, r.Result.Message, r.Result.Latency)
	if r.Result.Relayed {
		line += " [relayed]"
	}
	return line
}

type taskResult struct {
	Action   string   `json:"action"`
	Peer     string   `json:"peer"`
	TaskID   string   `json:"taskId"`
	Snapshot snapshot `json:"snapshot"`
}

type snapshot struct {
	TaskID     string    `json:"taskId"`
	PeerID     string    `json:"peerId"`
	SessionKey string    `json:"sessionKey"`
	ContextID  string    `json:"contextId"`
	State      string    `json:"state"`
	Resumable  bool      `json:"resumable"`
	Content    string    `json:"content"`
	Files      []string  `json:"files,omitempty"`
	Error      string    `json:"error,omitempty"`
	UpdatedAt  time.Time `json:"updatedAt"`
}

func snapshotOf(t *task) snapshot {
	s := snapshot{
		TaskID: t.ID, PeerID: t.PeerID, SessionKey: t.conversation(), ContextID: t.ContextID, State: t.State,
		Resumable: !t.ended(), Content: t.Content, Files: t.Files, Error: t.Error, UpdatedAt: t.Updated,
	}
	if t.Direction == inbound {
		s.Content, _ = outcome(t.Served.Status, t.Served.Artifacts)
	}
	return s
}

func (r taskResult) String() string {
	s, p := r.Snapshot, report{"A2A Task"}
	p.add("Peer", r.Peer)
	p.add("TaskID", s.TaskID)
	p.add("State", s.State)
	p.add("Resumable", yesOrNo(s.Resumable))
	p.add("Error", s.Error)
	if s.State == inputRequired {
		p.add("Answer with", fmt.Sprintf("/a2a resume %s %s MESSAGE", r.Peer, s.TaskID))
	} else if s.Resumable {
		p.add("Go on with", fmt.Sprintf("/a2a resume %s %s", r.Peer, s.TaskID))
	}
	p.add("File", s.Files...)
	p.add("Output", s.Content) // last, so that a peer's words cannot pass for the lines above
	return p.String()
}
