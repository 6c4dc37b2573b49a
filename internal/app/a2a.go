package app

import "context"

func (a *App) wireA2A(context.Context) error { return nil }
