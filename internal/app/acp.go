package app

import (
	"context"

	"claw/internal/feature/acp"
)

func (a *App) wireACP(context.Context) error {
	agents := acp.New(a.Config, a.Gateway, a.Approval, Version)
	a.onClose(agents.Close)
	a.Actions.Add(agents.Actions()...)
	a.Gateway.Use(agents.Route)
	a.Server.CodingAgent = agents.Attached
	a.Basics.Sections = append(a.Basics.Sections, agents.Status)
	return nil
}
