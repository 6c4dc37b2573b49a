package app

import "context"

func (a *App) wirePlatform(context.Context) error { return nil }
