package app

import "context"

func (a *App) wireNetwork(context.Context) error { return nil }
