package app

import "context"

func (a *App) wireTools(context.Context) error { return nil }
