// Package webui serves the web page: its files, sign-in, and the few routes below
// /cli/v1/web that only it needs. For the rest it is a client of /cli/v1 like any other.
package webui

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Prefix starts the path of the page's own routes.
const Prefix = protocol.Prefix + "/web"

// A Redeem spends a pairing code on a device like the one given, and runs signIn in the same transaction.
type Redeem func(ctx context.Context, code, guesser string, like access.Device, signIn func(*store.Tx, access.Device) error) error

// A Site is the web page of one gateway.
type Site struct {
	Server *api.Server
	Chain  *model.Chain
	Redeem Redeem
	// Channels lists the channels that should be running.
	Channels func() []string
	Started  time.Time

	assets sync.Map // name → *asset
}

// Serve adds the routes.
func (s *Site) Serve() {
	s.Server.HandleOpen("GET /{$}", s.file)
	s.Server.HandleOpen("GET /static/{name...}", s.file)
	s.Server.HandleOpen("POST "+Prefix+"/sign-in", s.signIn)
	s.Server.Handle("POST "+Prefix+"/link", s.link)
	s.Server.Handle("GET "+Prefix+"/me", s.me)
	s.HandleAs("read", "GET /workspace", s.workspace)
	s.HandleAs("usage", "GET /usage", s.usage)
	s.HandleAs("llm", "GET /health", s.health)
}

// HandleAs adds a route below Prefix for those who may use the command or tool of that name.
func (s *Site) HandleAs(name, pattern string, handle api.Handler) {
	method, path, _ := strings.Cut(pattern, " ")
	s.Server.HandleIf(s.permission(name), method+" "+Prefix+path, handle)
}

// permission is what a command or tool needs. A name that none has is for the owner alone.
func (s *Site) permission(name string) access.Permission {
	actions := slices.Concat(s.Server.Gateway.Actions.Commands(chat.Owner), s.Server.Gateway.Actions.Tools(chat.Owner))
	if i := slices.IndexFunc(actions, func(a *action.Action) bool { return a.Name == name }); i >= 0 {
		return actions[i].Permission
	}
	return access.Permission{Name: "web:" + name, Rank: chat.Owner}
}

func (s *Site) me(w http.ResponseWriter, _ *http.Request, caller api.Caller) error {
	views := []string{}
	// Each view is offered to those who may use what it shows.
	for _, view := range []struct{ name, action string }{
		{"activity", "activity"}, {"usage", "usage"}, {"schedules", "schedule"}, {"tasks", "task"}, {"files", "read"}, {"memory", "memory"},
		{"skills", "skill"}, {"devices", "devices"}, {"peers", "a2a"}, {"health", "llm"}, {"setup", "setup"},
	} {
		if s.allows(caller, view.action) {
			views = append(views, view.name)
		}
	}
	return api.Respond(w, map[string]any{
		"name": caller.Name, "rank": caller.Rank, "owner": caller.Rank == chat.Owner, "invites": s.allows(caller, "invite"), "views": views,
		"device": caller.Token.DeviceID,
	})
}

func (s *Site) allows(caller api.Caller, name string) bool {
	return s.Server.Gateway.Actions.Policy.Allows(caller.Rank, s.permission(name))
}
