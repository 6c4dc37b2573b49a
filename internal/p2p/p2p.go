// Package p2p is what claw and claw-p2p say to each other. It does not import libp2p; package node does.
//
// The companion only carries. Whom to trust, and where to look for them, is
// claw's to know, and comes with each request.
package p2p

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"claw/internal/companion"
	"claw/internal/disk"
)

// Program is the companion's name.
const Program = "claw-p2p"

// claw's calls to the companion.
const (
	// Start comes first. After it the node can dial.
	Start companion.Call[Identity, State] = "start"
	// Listen makes the node reachable, which one gateway of several may do.
	Listen companion.Call[Listening, State]      = "listen"
	Look   companion.Call[companion.None, State] = "look"
	Ping   companion.Call[Peer, Pong]            = "ping"
	// Check finds fault with a peer's id or addresses, or returns the id as libp2p spells it.
	Check companion.Call[Peer, string] = "check"
)

// Trusts is the companion's question about the id of a caller. The answer decides only how much room the caller gets.
const Trusts companion.Call[string, bool] = "trusts"

// HTTP requests between peers cross the link, either way, at Path.
const (
	Path = "/a2a"
	// PeerHeader is the id of the peer to call, or of the one that has proved to be the caller.
	PeerHeader = "Claw-Peer"
	// AddrHeader, repeated, says where the peer to call may be found.
	AddrHeader = "Claw-Addr"
)

// An Identity is who a node is, and the relays through which it looks for peers.
type Identity struct {
	Key    []byte
	Relays []string
}

// Listening is how a node can be found.
type Listening struct {
	Addrs     []string
	Discovery bool
}

// A Peer is a node's id, with multiaddresses that end in it.
type Peer struct {
	ID    string   `json:"peerId"`
	Addrs []string `json:"addrs"`
}

// State is what a node knows of itself and of the peers that it has met.
type State struct {
	Peer        // with the addresses to give to others
	ListenAddrs []string
	RelayAddrs  []string // those of Addrs at which a relay holds a place now
	Discovery   bool
	Problem     string // why a relay or local discovery does not work
	Met         map[string]Contact
}

// A Contact is a peer that has connected, or was found on the local network.
type Contact struct {
	Addrs                         []string
	Connected, Relayed            bool
	Seen, ConnectedAt, Disconnect time.Time
}

// A Pong is the answer to a ping.
type Pong struct {
	Latency time.Duration
	Relayed bool
}

// LoadKey returns the Ed25519 seed in a file, which it makes at first need.
func LoadKey(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		seed := make([]byte, ed25519.SeedSize)
		rand.Read(seed)
		return seed, disk.WriteFile(path, fmt.Appendf(nil, "%x\n", seed))
	} else if err != nil {
		return nil, err
	}
	seed, err := hex.DecodeString(strings.TrimSpace(string(content)))
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("the key in %s is damaged; restore it, or delete it to get a new identity, which every peer must trust anew", path)
	}
	return seed, nil
}
