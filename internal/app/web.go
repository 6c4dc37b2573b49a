package app

import (
	"context"
	"io"
)

func (a *App) wireWeb(context.Context) error {
	a.Server.ServeSessions(a.Agent, a.Approval.Waiting)
	return nil
}

// Greet tells the person who started the gateway where its web page is.
func (a *App) Greet(io.Writer) {}
