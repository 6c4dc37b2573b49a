package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"claw/internal/client"
	"claw/internal/protocol"
)

type (
	whoamiCommand    struct{}
	storageCommand   struct{}
	rolesCommand     struct{}
	schedulesCommand struct{}
)

func (whoamiCommand) Run(e *env) error    { return e.show(http.MethodGet, "/me", nil) }
func (storageCommand) Run(e *env) error   { return e.show(http.MethodGet, "/storage", nil) }
func (rolesCommand) Run(e *env) error     { return e.show(http.MethodGet, "/roles", nil) }
func (schedulesCommand) Run(e *env) error { return e.show(http.MethodGet, "/schedules", nil) }

type balanceCommand struct {
	JSON bool `help:"Print JSON."`
}

func (c balanceCommand) Run(e *env) error {
	var balance protocol.Balance
	if err := e.do(http.MethodGet, "/balance", nil, &balance); err != nil || c.JSON {
		return report(balance, err)
	}
	_, err := fmt.Printf("Account Balance\n Credits: %.2f\n Membership: %s\n", balance.Credits, balance.Membership)
	return err
}

type tasksCommand struct {
	Status          string `query:"status" help:"A comma list of running, pending, completed, failed."`
	Action          string `query:"action" help:"agent_task or agent_task_received."`
	ParentID        string `query:"parent_id" placeholder:"ID" help:"Only the subtasks of this task."`
	HasParent       *bool  `query:"has_parent" help:"Only subtasks or, with false, none."`
	IncludeChildren bool   `query:"include_children" help:"List subtasks too."`
	Tree            bool   `query:"tree" help:"Nest subtasks in their tasks."`
	DateFrom        string `query:"date_from" placeholder:"TIME" help:"From this time on, such as 2026-04-01T00:00:00Z."`
	DateTo          string `query:"date_to" placeholder:"TIME" help:"Up to this time."`
	Limit           int    `query:"limit" placeholder:"N" help:"50 unless given, 200 at most."`
	Offset          int    `query:"offset" placeholder:"N" help:"Skip this many."`
}

func (c tasksCommand) Run(e *env) error { return e.show(http.MethodGet, withQuery("/tasks", c), nil) }

type modelCommand struct {
	Get  modelGet  `cmd:"" default:"" help:"Print your preferences."`
	List modelList `cmd:"" help:"List the models to choose from."`
	Set  modelSet  `cmd:"" help:"Change preferences."`
}

type (
	modelGet  struct{}
	modelList struct{}
	modelSet  struct {
		Pairs []string `arg:"" name:"key=value" help:"model, language, timezone, city or name. An empty value means the default; a lone word is a model."`
	}
)

func (modelGet) Run(e *env) error {
	var profile protocol.Profile
	err := e.do(http.MethodGet, "/me", nil, &profile)
	return report(profile.Preferences, err)
}

func (modelList) Run(e *env) error { return e.show(http.MethodGet, "/models", nil) }

func (c modelSet) Run(e *env) error {
	changes := map[string]string{}
	for _, pair := range c.Pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			key, value = "model", pair
		}
		changes[strings.TrimSpace(key)] = value
	}
	var preferences protocol.Preferences
	err := e.do(http.MethodPut, "/preferences", changes, &preferences)
	reported := report(preferences, err)
	if client.Status(err) == http.StatusServiceUnavailable {
		return exitNoService
	}
	return reported
}

type usersCommand struct {
	List   usersList   `cmd:"" default:"" help:"List everyone."`
	Invite usersInvite `cmd:"" help:"Make a pairing code for a new member."`
	Plan   usersPlan   `cmd:"" help:"Put a user on a plan."`
	Grant  usersGrant  `cmd:"" help:"Give a user credits beyond their daily allowance."`
	Remove usersRemove `cmd:"" help:"Delete a user with all their data."`
}

type someone struct {
	User string `arg:"" help:"A user's name or id."`
}

func (s someone) path() string { return "/users/" + url.PathEscape(s.User) }

type (
	usersList struct {
		Page int `query:"page" placeholder:"N" help:"From 1; a page has 100 users."`
	}
	usersInvite struct {
		Name []string `arg:"" help:"What to call them."`
	}
	usersPlan struct {
		someone
		Plan string `arg:"" help:"free, or a [plans.NAME] of config.toml."`
	}
	usersGrant struct {
		someone
		Credits float64 `arg:"" help:"US dollars."`
	}
	usersRemove struct {
		someone
		Yes bool `help:"Confirm that their conversations, memory and files are to be deleted for good."`
	}
)

func (c usersList) Run(e *env) error { return e.show(http.MethodGet, withQuery("/users", c), nil) }

func (c usersInvite) Run(e *env) error {
	return e.show(http.MethodPost, "/users/invite", map[string]string{"name": strings.Join(c.Name, " ")})
}

func (c usersPlan) Run(e *env) error {
	return e.show(http.MethodPut, c.path()+"/plan", map[string]string{"plan": c.Plan})
}

func (c usersGrant) Run(e *env) error {
	return e.show(http.MethodPost, c.path()+"/credits", map[string]float64{"credits": c.Credits})
}

func (c usersRemove) Run(e *env) error {
	if !c.Yes {
		return report(nil, fmt.Errorf("this deletes the conversations, memory and files of %s for good; add --yes to do it", c.User))
	}
	return e.show(http.MethodDelete, c.path(), nil)
}
