package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"

	"claw/internal/access"
	"claw/internal/feature/pairing"
	"claw/internal/store"
	"claw/internal/webui"
)

func (a *App) wireWeb(context.Context) error {
	a.Server.ServeSessions(a.Agent, a.Approval.Waiting)
	site := a.site()
	site.Serve()
	a.serveDevices(site)
	a.serveKnowledge(site)
	a.serveSetup(site)
	return nil
}

func (a *App) site() *webui.Site {
	return &webui.Site{
		Server: a.Server, Chain: a.Chain, Channels: a.expectedChannels, Started: a.Basics.Started,
		Redeem: func(ctx context.Context, code, guesser string, like access.Device, signIn func(*store.Tx, access.Device) error) error {
			_, err := a.Pairing.Redeem(ctx, pairing.Attempt{Code: code, Guesser: guesser, Channel: like.Channel, Label: like.Label}, signIn)
			return err
		},
	}
}

// Greet gives the person who first starts the gateway a link that signs them in to its web page.
func (a *App) Greet(w io.Writer) {
	if !a.FirstStart {
		return
	}
	link, err := a.site().Link(context.Background(), cmp.Or(a.Config.Server.PublicURL, a.URL), a.Directory.OwnerID(), "")
	if err != nil {
		slog.Error("cannot make a sign-in link", "error", err)
		return
	}
	fmt.Fprintf(w, "Chat and set up in your browser: %s\nThe link works once, within %.0f minutes. `claw web` makes a new one.\n", link, webui.LinkLife.Minutes())
}
