package app

import (
	"context"
	"errors"

	"claw/internal/chat"
)

// ErrRestart is Run's error when the gateway has stopped in order to be opened again.
var ErrRestart = errors.New("the gateway restarts")

// Platform holds what stands behind the command line and the web pages.
type Platform struct{}

func (a *App) wirePlatform(context.Context) error { return nil }

func (a *App) finishRestore(context.Context) error { return nil }

func (a *App) sendFile(ctx context.Context, reply chat.Reply) error {
	return a.Gateway.Send(ctx, reply)
}
