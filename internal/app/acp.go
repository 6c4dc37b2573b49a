package app

import "context"

func (a *App) wireACP(context.Context) error { return nil }
