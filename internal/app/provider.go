package app

import (
	"claw/internal/config"
	"claw/internal/model/providers"
)

// UseProvider keeps a provider that was chosen in set-up, and answers with it from the next turn on.
func (a *App) UseProvider(p config.Provider) error {
	settings := map[string]any{"api": p.API, "model": p.Model}
	for key, value := range map[string]string{"base_url": p.BaseURL, "api_key": p.APIKey} {
		if value != "" {
			settings[key] = value
		}
	}
	if err := config.Save(a.Config.Home, map[string]any{"providers.default": settings}); err != nil {
		return err
	}
	cfg, err := config.Load(a.Config.Home)
	if err != nil {
		return err
	}
	chain, err := providers.New(cfg)
	if err == nil {
		a.Chain.Replace(chain)
	}
	return err
}
