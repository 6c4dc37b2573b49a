package cli

import (
	"io"
	"log/slog"
	"os"
	"strings"

	"claw/internal/app"
	"claw/internal/config"
)

type serveCommand struct{}

func (serveCommand) Run(e *env) error {
	gateway, err := open(e, os.Stderr)
	if err != nil {
		return err
	}
	defer slog.Info("Claw has stopped")
	return gateway.Serve(e.ctx, func(gateway *app.App) {
		slog.Info("Claw is running", "version", app.Version, "url", gateway.URL, "channels", strings.Join(gateway.Config.Channels.Active, ","))
		gateway.Greet(os.Stderr)
	})
}

// open makes the home's gateway, which logs to logs.
func open(e *env, logs io.Writer) (*app.App, error) {
	cfg, err := config.Load(e.home)
	if err != nil {
		return nil, err
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(cfg.Server.LogLevel)); err != nil {
		return nil, err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: level})))
	return app.Open(e.ctx, cfg)
}
