package app

import (
	"context"

	"claw/internal/chat"
	"claw/internal/feature/memory"
	"claw/internal/gateway"
	"claw/internal/store"
)

func (a *App) wireMemory(context.Context) error {
	options := memory.Options{DB: a.DB, Spaces: a.Spaces, Meter: a.Meter, Directory: a.Directory, Policy: a.Actions.Policy}
	if name := a.Config.Models.Embed; name != "" {
		options.Embedder = a.Chain.Get(name)
	}
	m := memory.New(options)
	a.Actions.Add(m.Actions()...)
	if m.Embedder == nil {
		return nil
	}
	a.run(m.Run)
	a.Basics.Sections = append(a.Basics.Sections, m.Warning)
	a.Gateway.Use(func(next gateway.Handler) gateway.Handler {
		return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
			turn.AtEnd(func(tx *store.Tx) error {
				tx.OnCommit(func() { m.Changed(turn.Space) })
				return nil
			})
			return next(ctx, turn)
		}
	})
	return nil
}
