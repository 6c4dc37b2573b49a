// Package app is the only place that knows every part of the gateway. It
// wires them as the configuration says, starts them and stops them.
package app

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/agent"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/feature/approval"
	"claw/internal/feature/basics"
	"claw/internal/feature/files"
	"claw/internal/feature/memory"
	"claw/internal/feature/metrics"
	"claw/internal/feature/models"
	"claw/internal/feature/notify"
	"claw/internal/feature/pairing"
	"claw/internal/feature/skills"
	"claw/internal/gateway"
	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/model/providers"
	"claw/internal/store"
	"claw/internal/workspace"
)

// Version is Claw's version.
const Version = "0.1.0"

// An App is a gateway with all its parts.
type App struct {
	Config *config.Config
	// URL is the HTTP server's address, as this computer reaches it.
	URL string
	// FirstStart says that this start made the home's database.
	FirstStart bool

	DB        *store.DB
	Directory *access.Directory
	Spaces    workspace.Spaces
	Actions   *action.Registry
	Chain     *model.Chain
	Meter     *meter.Meter
	Agent     *agent.Agent
	Gateway   *gateway.Gateway
	Server    *api.Server
	Approval  *approval.Desk
	Basics    *basics.Commands
	Models    *models.Feature
	Memory    *memory.Memory
	Pairing   *pairing.Service
	Notify    *notify.Notifier
	Skills    *skills.Library
	Platform

	restart  context.CancelCauseFunc
	listener net.Listener
	services []func(context.Context)
	closers  []func() error
}

// features lists how each channel and feature is wired, in order. Middleware of a later one runs before that of an earlier one.
func (a *App) features() []func(context.Context) error {
	return []func(context.Context) error{
		a.wirePlatform,
		a.wireTelegram,
		a.wireNetwork,
		a.wireWhatsApp,
		a.wireTools,
		a.wireMemory,
		a.wireBackground,
		a.wireA2A,
		a.wireACP,
		a.wireWeb,
		a.wireVoice,
		a.wireMetrics,
	}
}

// Open makes a gateway, which holds its home, its port and its database until Close.
func Open(ctx context.Context, cfg *config.Config) (*App, error) {
	a := &App{Config: cfg}
	for _, step := range slices.Concat([]func(context.Context) error{a.lockHome, a.finishRestore, a.listen, a.wireCore}, a.features(), []func(context.Context) error{a.checkNames}) {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	return a, nil
}

// run adds something that works from the start until its context ends, which is after the last turn.
func (a *App) run(service func(context.Context)) { a.services = append(a.services, service) }

// onClose adds something to release at the end. The last added goes first.
func (a *App) onClose(release func() error) { a.closers = append(a.closers, release) }

// Close releases all that Open took.
func (a *App) Close() (err error) {
	for _, release := range slices.Backward(a.closers) {
		err = errors.Join(err, release())
	}
	return err
}

func (a *App) wireCore(ctx context.Context) (err error) {
	cfg := a.Config
	if a.DB, err = store.Open(ctx, cfg.Storage.URL, filepath.Join(cfg.Home, "claw.db")); err != nil {
		if store.Unavailable(err) && cfg.Storage.URL == "" {
			return fmt.Errorf("cannot start: %s: %w", store.Explain(err), err)
		}
		return err
	}
	a.onClose(a.DB.Close)
	if a.Directory, err = access.Open(ctx, a.DB, cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), "owner")); err != nil {
		return err
	}
	if _, err := a.Directory.Device(ctx, api.ConsoleChannel, api.ConsoleChat); errors.Is(err, store.ErrNotFound) {
		a.FirstStart = true
		if err := a.Directory.Vouch(ctx, api.ConsoleChannel, map[string]chat.Rank{api.ConsoleChat: chat.Owner}); err != nil {
			return err
		}
	}
	if a.Chain, err = providers.New(cfg); err != nil {
		return err
	}
	if a.Meter, err = meter.New(ctx, a.DB, cfg); err != nil {
		return err
	}
	a.Spaces = workspace.New(cfg)
	a.Actions = action.NewRegistry(cfg.Security.Allow)
	a.Agent = agent.New(agent.Options{
		DB: a.DB, Actions: a.Actions, Spaces: a.Spaces, Models: a.Chain, Meter: a.Meter, StepsPerTurn: cfg.Limits.StepsPerTurn,
	})
	a.Gateway = gateway.New(gateway.Options{
		DB: a.DB, Directory: a.Directory, Actions: a.Actions, Spaces: a.Spaces,
		StrangersAreGuests: !cfg.Security.DenyByDefault, ParallelTurns: cfg.Limits.ParallelTurns, Drain: cfg.Server.Drain.Duration,
	}, a.Agent.Answer)
	a.Server = api.New(api.Options{Config: cfg.Server, Gateway: a.Gateway, Meter: a.Meter, Version: Version, HomeSecret: rand.Text()})
	a.Approval = approval.New(a.Gateway)
	a.Actions.Ask, a.Actions.Confirm = cfg.Tools.Ask, a.Approval.Confirm
	a.Basics = &basics.Commands{Gateway: a.Gateway, Agent: a.Agent, Version: Version, Started: time.Now(), Channels: a.expectedChannels}
	a.Models = &models.Feature{Chain: a.Chain, Config: cfg.Models, Meter: a.Meter, Directory: a.Directory}
	a.Actions.Add(slices.Concat(a.Basics.Actions(), a.Models.Actions(a.DB), a.Approval.Actions(), files.Actions(a.Spaces, a.sendFile))...)
	return nil
}

func (a *App) wireVoice(context.Context) error {
	a.Gateway.Use(a.Models.Transcribe(a.Spaces))
	return nil
}

func (a *App) wireMetrics(context.Context) error {
	metrics.Serve(a.Server, a.Chain, a.Config.Channels.Active)
	return nil
}

// SharedFolders lists the folders and files that lie in [storage].files.
func SharedFolders() []string { return []string{"workspaces", "whatsapp", "a2a.key"} }

// expectedChannels is [channels].active, without the console while no terminal is attached.
func (a *App) expectedChannels() []string {
	return slices.DeleteFunc(slices.Clone(a.Config.Channels.Active), func(name string) bool {
		return name == api.ConsoleChannel && !a.Server.Console.Holds(api.ConsoleChat)
	})
}

// checkNames refuses a misspelt permission or tool, which would leave the owner less safe than they think.
func (a *App) checkNames(context.Context) error {
	if len(a.Config.Security.Allow) > 0 {
		known := a.Actions.Permissions()
		for _, name := range slices.Sorted(maps.Keys(a.Config.Security.Allow)) {
			if !slices.Contains(known, name) {
				return a.Config.Blame("security.allow."+name, "no such permission; there are: "+strings.Join(known, ", "))
			}
		}
	}
	for _, name := range a.Config.Tools.Ask {
		var known []string
		for _, tool := range a.Actions.Tools(chat.Owner) {
			known = append(known, tool.Name)
		}
		if !slices.Contains(known, name) {
			return a.Config.Blame("tools.ask", fmt.Sprintf("%q is not one of %s", name, strings.Join(known, ", ")))
		}
	}
	return nil
}

func (a *App) serve(ctx context.Context, ready func()) error {
	if err := a.announce(ctx); err != nil {
		return err
	}
	ctx, a.restart = context.WithCancelCause(ctx)
	defer a.restart(nil)
	defer os.Remove(a.beaconPath()) // if it stays, its secret is dead

	requests, endRequests := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: a.Server, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	var running sync.WaitGroup
	defer context.AfterFunc(ctx, func() { a.Server.Ready.Store(false) })()
	a.Gateway.Run(ctx, func() {
		a.Server.Ready.Store(true)
		running.Go(func() { _ = server.Serve(a.listener) }) // it ends with Close
		for _, service := range a.services {
			running.Go(func() { service(requests) })
		}
		ready()
	})
	endRequests()
	a.Agent.Close()
	err := server.Close()
	running.Wait()
	if errors.Is(context.Cause(ctx), errRestart) {
		return cmp.Or(err, errRestart)
	}
	return err
}

var errRestart = errors.New("restart")

// Restart stops the gateway cleanly and opens it again, to take up what set-up has saved.
// It waits a moment, so that the request which asked for it gets its answer.
func (a *App) Restart() { time.AfterFunc(100*time.Millisecond, func() { a.restart(errRestart) }) }

// Serve runs the gateway, and each that follows it after a Restart, until ctx ends.
// It closes them, and calls ready each time one takes messages.
func (a *App) Serve(ctx context.Context, ready func(*App)) error {
	for {
		err := a.serve(ctx, func() { ready(a) })
		if closing := a.Close(); !errors.Is(err, errRestart) || closing != nil {
			return errors.Join(err, closing)
		}
		cfg, err := config.Load(a.Config.Home)
		if err == nil {
			a, err = Open(ctx, cfg)
		}
		if err != nil {
			return err
		}
	}
}
