// Package account serves a user's profile, balance and preferences.
package account

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/protocol"
	"claw/internal/text"
)

// Models are what a user can choose from.
type Models interface {
	Choices() []*model.Provider
	Resolve(name string) (string, error)
}

func mayChooseModel() access.Permission {
	return access.Permission{Name: "llm:model", Rank: chat.Member}
}

type routes struct {
	*api.Server
	models Models
}

// Serve adds the routes.
func Serve(server *api.Server, models Models) {
	s := routes{server, models}
	s.Handle("GET "+protocol.Prefix+"/me", s.me)
	s.Handle("GET "+protocol.Prefix+"/balance", s.balance)
	s.Handle("PUT "+protocol.Prefix+"/preferences", s.setPreferences)
	s.HandleIf(mayChooseModel(), "GET "+protocol.Prefix+"/models", s.listModels)
}

func (s routes) balanceOf(ctx context.Context, user chat.User) (protocol.Balance, error) {
	account, err := s.Meter.Account(ctx, user)
	return protocol.Balance{DisplayName: user.Name, Credits: account.Credits().Dollars(), Membership: user.Plan}, err
}

func (s routes) balance(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	balance, err := s.balanceOf(r.Context(), caller.User)
	return api.Result(w, balance, err)
}

func (s routes) me(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	balance, err := s.balanceOf(r.Context(), caller.User)
	if err != nil {
		return err
	}
	devices, err := s.Gateway.Directory.Devices(s.Gateway.DB.Read(r.Context()), caller.ID)
	if err != nil {
		return err
	}
	channels := make([]string, len(devices))
	for i, device := range devices {
		channels[i] = device.Channel
	}
	slices.Sort(channels)
	return api.Respond(w, protocol.Profile{
		UserID: caller.ID, Balance: balance, Rank: caller.Rank.String(), Channels: slices.Compact(channels),
		Preferences: onTheWire(caller.Preferences), CreatedAt: caller.Created.UTC(),
	})
}

func onTheWire(p chat.Preferences) protocol.Preferences {
	orNull := func(value string) *string {
		if value == "" {
			return nil
		}
		return &value
	}
	return protocol.Preferences{Model: orNull(p.Model), Language: orNull(p.Language), Timezone: orNull(p.Timezone), City: orNull(p.City)}
}

// setPreferences changes the keys that are given, all or none. Null and "" mean the default.
func (s routes) setPreferences(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var given map[string]string
	if err := api.Decode(w, r, &given); err != nil {
		return err
	}
	var changes []func(*chat.User)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		change, err := s.change(caller.User, key, text.Line(given[key], 80))
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	user, err := s.Gateway.Directory.Update(r.Context(), caller.ID, func(u *chat.User) {
		for _, change := range changes {
			change(u)
		}
	})
	return api.Result(w, onTheWire(user.Preferences), err)
}

func (s routes) change(user chat.User, key, value string) (func(*chat.User), error) {
	switch strings.ToLower(key) {
	case "model", "claude", "codex", "preferred_claude_model", "preferred_codex_model":
		if err := s.Gateway.Actions.Policy.Check(user, mayChooseModel()); err != nil {
			return nil, err
		}
		name, err := s.resolve(cmp.Or(value, "default"))
		return func(u *chat.User) { u.Model = name }, err
	case "language", "lang":
		return func(u *chat.User) { u.Language = value }, nil
	case "city":
		return func(u *chat.User) { u.City = value }, nil
	case "timezone", "tz":
		zone, err := chat.ZoneName(value)
		if err != nil && value != "" {
			return nil, api.Invalid("%v", err)
		}
		return func(u *chat.User) { u.Timezone = zone }, nil
	case "display_name", "name":
		return func(u *chat.User) { u.Name = cmp.Or(value, u.Name) }, nil
	}
	return nil, api.Invalid("there is no preference %q; there are: model, language, timezone, city, name", text.Line(key, 40))
}

// resolve allows for the original client, which puts a vendor's prefix before whatever was typed.
func (s routes) resolve(name string) (string, error) {
	provider, err := s.models.Resolve(name)
	if err == nil {
		return provider, nil
	}
	if provider, err := s.models.Resolve(strings.TrimPrefix(strings.TrimPrefix(name, "claude-"), "gpt-")); err == nil {
		return provider, nil
	}
	return "", api.Invalid("%v", err)
}

func (s routes) listModels(w http.ResponseWriter, _ *http.Request, caller api.Caller) error {
	type choice struct {
		Name     string `json:"name"`
		Model    string `json:"model"`
		API      string `json:"api"`
		Selected bool   `json:"selected"`
	}
	providers, choices := s.models.Choices(), []choice{}
	selected := max(0, slices.IndexFunc(providers, func(p *model.Provider) bool { return p.Name == caller.Model }))
	for i, p := range providers {
		choices = append(choices, choice{p.Name, p.ID, p.API, i == selected})
	}
	return api.Respond(w, map[string]any{"models": choices})
}
