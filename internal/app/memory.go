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
	a.Memory = memory.New(options)
	a.Actions.Add(a.Memory.Actions()...)
	if a.Memory.Embedder == nil {
		return nil
	}
	a.run(a.Memory.Run)
	a.Basics.Sections = append(a.Basics.Sections, a.Memory.Warning)
	a.Gateway.Use(func(next gateway.Handler) gateway.Handler {
		return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
			turn.AtEnd(func(tx *store.Tx) error {
				tx.OnCommit(func() { a.Memory.Changed(turn.Space) })
				return nil
			})
			return next(ctx, turn)
		}
	})
	return nil
}
