package app

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/backup"
	"claw/internal/chat"
	"claw/internal/feature/account"
	"claw/internal/feature/activity"
	"claw/internal/feature/apps"
	"claw/internal/feature/login"
	"claw/internal/feature/roles"
	"claw/internal/feature/uploads"
	"claw/internal/feature/users"
	"claw/internal/outbound"
	"claw/internal/protocol"
)

// Platform holds what stands behind the command line and the web pages.
type Platform struct {
	Login    *login.Desk
	Activity *activity.Feed
	Uploads  *uploads.Service
}

func (a *App) wirePlatform(context.Context) error {
	a.Login = login.New(a.Server)
	account.Serve(a.Server, a.Models)

	guarded := sync.OnceValue(func() *http.Client { return outbound.Client(a.Config.Web.Allow) })
	a.Uploads = &uploads.Service{Server: a.Server, Config: a.Config, Fetch: func(r *http.Request) (*http.Response, error) { return guarded().Do(r) }}
	a.Uploads.Serve()

	personas := &roles.Service{Server: a.Server, ResolveModel: a.Models.Resolve}
	a.Activity = activity.New(a.Server, personas)
	personas.Feed, a.Gateway.Unreached = a.Activity, a.Activity.Unreached
	personas.Serve()
	a.Gateway.Use(personas.Apply)
	a.Gateway.Use(a.Activity.Welcome)

	host := &apps.Host{DB: a.DB, Spaces: a.Spaces, Origin: cmp.Or(a.Config.Server.PublicURL, a.URL)}
	host.Serve(a.Server)

	people := &users.Service{
		Server: a.Server, Config: a.Config, Notify: a.Activity.Notify, Agent: a.Agent,
		Invite: func(ctx context.Context, name, deviceID string) (string, error) { // Pairing is wired later
			return a.Pairing.Invite(ctx, name, deviceID)
		},
	}
	people.Serve()

	operate := access.Permission{Name: "system:operate", Rank: chat.Owner}
	a.Server.HandleIf(operate, "POST "+protocol.Prefix+"/checks", a.check)
	a.Server.HandleIf(operate, "POST "+protocol.Prefix+"/restart", func(w http.ResponseWriter, _ *http.Request, _ api.Caller) error {
		a.Restart()
		return api.Respond(w, map[string]bool{"restarting": true})
	})

	a.Actions.Add(slices.Concat(a.Login.Actions(), personas.Actions(), a.Activity.Actions(), host.Actions())...)
	return nil
}

func (a *App) finishRestore(context.Context) error { return backup.Finish(a.Config) }

// sendFile gives a file an id, where its chat needs one to fetch it.
func (a *App) sendFile(ctx context.Context, reply chat.Reply) error {
	if err := a.Uploads.Attach(ctx, reply); err != nil {
		return err
	}
	return a.Gateway.Send(ctx, reply)
}
