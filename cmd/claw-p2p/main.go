// Command claw-p2p carries A2A over libp2p for the claw that starts it. `claw-p2p relay` runs a relay.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"claw/internal/companion"
	"claw/internal/p2p/node"
)

func main() {
	if companion.Started() {
		companion.Main(node.Serve)
	}
	var commands struct {
		Relay node.Relay `cmd:"" help:"Join gateways that cannot reach each other. Prints the addresses for their [a2a].relays."`
	}
	parsed := kong.Parse(&commands, kong.UsageOnError(),
		kong.Description("Carries A2A over libp2p. claw starts it by itself when [a2a] is enabled."),
		kong.Vars{"key": filepath.Join(cmp.Or(os.Getenv("CLAW_HOME"), "~/.claw"), "relay.key")})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parsed.FatalIfErrorf(commands.Relay.Serve(ctx, os.Stdout))
}
