package app

import "context"

func (a *App) wireWhatsApp(context.Context) error { return nil }
