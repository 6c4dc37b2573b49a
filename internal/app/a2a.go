package app

import (
	"context"
	"path/filepath"

	"claw/internal/feature/a2a"
)

func (a *App) wireA2A(context.Context) error {
	agents := a2a.New(a2a.Options{
		Config: a.Config.A2A, Gateway: a.Gateway, Forget: a.Agent.Forget,
		KeyFile: filepath.Join(a.Config.Files(), "a2a.key"), Version: Version,
	})
	a.Actions.Add(agents.Actions()...)
	agents.Route(a.Server)
	if a.Config.A2A.Enabled {
		a.run(agents.Run)
	}
	return nil
}
