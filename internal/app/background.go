package app

import "context"

func (a *App) wireBackground(context.Context) error { return nil }
