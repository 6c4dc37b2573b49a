package app

import "context"

func (a *App) wireMemory(context.Context) error { return nil }
