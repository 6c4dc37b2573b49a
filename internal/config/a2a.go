package config

import (
	"strings"
	"time"
)

// A2A configures talking to other agents.
type A2A struct {
	Enabled bool `toml:"enabled"`
	// Name and Description go on the agent card, which anyone who reaches the gateway can read.
	Name        string   `toml:"name"`
	Description string   `toml:"description"`
	Listen      []string `toml:"listen"`
	Relays      []string `toml:"relays"`
	Discovery   bool     `toml:"discovery"`
	// Wait is how long a command waits for a peer, unless it says otherwise.
	Wait Duration `toml:"wait"`
	Keep Duration `toml:"keep"`
}

func (a *A2A) defaults() {
	a.Name, a.Description = "Claw", "A personal assistant that takes tasks from the agents that its owner trusts."
	a.Listen, a.Discovery = []string{"/ip4/0.0.0.0/tcp/7879", "/ip4/0.0.0.0/udp/7879/quic-v1"}, true
	a.Wait, a.Keep = Duration{2 * time.Minute}, Duration{7 * 24 * time.Hour}
}

func (a *A2A) check() error {
	for i := range a.Listen {
		if a.Listen[i] = strings.TrimSpace(a.Listen[i]); !strings.HasPrefix(a.Listen[i], "/") {
			return badKey("listen", "%q is not a multiaddress such as \"/ip4/0.0.0.0/tcp/7879\"", a.Listen[i])
		}
	}
	for i := range a.Relays {
		if a.Relays[i] = strings.TrimSpace(a.Relays[i]); !strings.HasPrefix(a.Relays[i], "/") || !strings.Contains(a.Relays[i], "/p2p/") {
			return badKey("relays", "%q is not an address as `claw-p2p relay` prints it, ending in /p2p/ and the relay's id", a.Relays[i])
		}
	}
	if a.Wait.Duration < time.Second {
		return badKey("wait", "must be at least \"1s\"")
	}
	if a.Keep.Duration < time.Hour {
		return badKey("keep", "must be at least \"1h\"")
	}
	return nil
}
