// Package users lets the owner manage the people on the gateway: their plans, their credits, and their removal.
package users

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/agent"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

// maxGrant catches a slip of the finger, and keeps sums far from overflow.
const maxGrant = 100_000

// A Service holds what the routes work on.
type Service struct {
	Server *api.Server
	Config *config.Config
	// Invite returns a pairing code that makes a new member.
	Invite func(ctx context.Context, name, deviceID string) (string, error)
	// Notify tells a user's private feed.
	Notify func(tx *store.Tx, userID string, a protocol.Activity) error
	Agent  *agent.Agent
}

// Serve adds the routes.
func (s *Service) Serve() {
	const path = protocol.Prefix + "/users"
	need := access.Permission{Name: "security:users", Rank: chat.Owner}
	s.Server.HandleIf(need, "GET "+path, s.list)
	s.Server.HandleIf(need, "POST "+path+"/invite", s.invite)
	s.Server.HandleIf(need, "PUT "+path+"/{user}/plan", s.onUser(s.setPlan))
	s.Server.HandleIf(need, "POST "+path+"/{user}/credits", s.onUser(s.grant))
	s.Server.HandleIf(need, "DELETE "+path+"/{user}", s.onUser(s.remove))
}

type summary struct {
	ID string `json:"user_id"`
	protocol.Balance
	Rank       chat.Rank `json:"rank"`
	SpentToday float64   `json:"spent_today"`
	CreatedAt  time.Time `json:"created_at"`
}

func (s *Service) summarise(ctx context.Context, userID string) (summary, error) {
	u, err := s.Server.Gateway.Directory.User(ctx, userID)
	if err != nil {
		return summary{}, err
	}
	account, err := s.Server.Meter.Account(ctx, u)
	return summary{
		ID: u.ID, Rank: u.Rank, SpentToday: account.Spent.Dollars(), CreatedAt: u.Created,
		Balance: protocol.Balance{DisplayName: u.Name, Credits: account.Credits().Dollars(), Membership: u.Plan},
	}, err
}

func (s *Service) ids(r *http.Request, clauses string, args ...any) ([]string, error) {
	return store.All(s.Server.Gateway.DB.Read(r.Context()), store.Column[string], `SELECT id FROM users `+clauses, args...)
}

func (s *Service) list(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	const size = 100
	page, err := api.Count(r, "page", 1, 1<<20)
	if err != nil {
		return err
	}
	ids, err := s.ids(r, `ORDER BY created_at, id LIMIT $1 OFFSET $2`, size+1, (page-1)*size)
	if err != nil {
		return err
	}
	summaries := make([]summary, min(size, len(ids)))
	for i := range summaries {
		if summaries[i], err = s.summarise(r.Context(), ids[i]); err != nil {
			return err
		}
	}
	return api.Respond(w, map[string]any{"users": summaries, "has_more": len(ids) > size})
}

func (s *Service) invite(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var body struct{ Name string }
	if err := api.Decode(w, r, &body); err != nil {
		return err
	}
	name := text.Line(body.Name, 64)
	code, err := s.Invite(r.Context(), name, caller.Token.DeviceID)
	return api.Result(w, map[string]string{"name": name, "code": code, "next": "Within five minutes, " + name + " sends the gateway: verify " + code}, err)
}

// find returns the user that the path names by id or else by name.
func (s *Service) find(r *http.Request) (chat.User, error) {
	name, directory := api.Param(r, "user"), s.Server.Gateway.Directory
	if user, err := directory.User(r.Context(), name); !errors.Is(err, store.ErrNotFound) {
		return user, err
	}
	switch ids, err := s.ids(r, `WHERE lower(name) = lower($1) LIMIT 2`, name); {
	case err != nil:
		return chat.User{}, err
	case len(ids) == 0:
		return chat.User{}, api.Problem(http.StatusNotFound, "NOT_FOUND", fmt.Sprintf("There is no user %q.", text.Line(name, 64)))
	case len(ids) > 1:
		return chat.User{}, api.Invalid("several users have that name; give the user_id")
	default:
		return directory.User(r.Context(), ids[0])
	}
}

// onUser answers with what change returns for the user that the path names.
func (s *Service) onUser(change func(http.ResponseWriter, *http.Request, chat.User) (any, error)) api.Handler {
	return func(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
		user, err := s.find(r)
		if err != nil {
			return err
		}
		result, err := change(w, r, user)
		return api.Result(w, result, err)
	}
}

func (s *Service) tell(tx *store.Tx, userID, news string) error {
	return s.Notify(tx, userID, protocol.Activity{
		Action: "credit_change", Verb: protocol.Verb{English: "changed your credits"}, Target: protocol.Target{Type: "credit", ID: userID, Label: news},
	})
}

func (s *Service) setPlan(w http.ResponseWriter, r *http.Request, user chat.User) (_ any, err error) {
	var body struct{ Plan string }
	if err := api.Decode(w, r, &body); err != nil {
		return nil, err
	}
	plans := append(slices.Sorted(maps.Keys(s.Config.Plans)), "free")
	i := slices.IndexFunc(plans, func(plan string) bool { return strings.EqualFold(plan, strings.TrimSpace(body.Plan)) })
	if i < 0 {
		return nil, api.Invalid("there is no plan %q; there are: %s. Add one as [plans.NAME] in config.toml.", text.Line(body.Plan, 40), strings.Join(plans, ", "))
	}
	if user, err = s.Server.Gateway.Directory.Update(r.Context(), user.ID, func(u *chat.User) { u.Plan = plans[i] }); err != nil {
		return nil, err
	}
	if err := s.Server.Gateway.DB.Write(r.Context(), func(tx *store.Tx) error {
		return s.tell(tx, user.ID, fmt.Sprintf("Your plan is now %s, with %s a day", user.Plan, chat.USD(*s.Config.Plan(user.Plan).DailyUSD)))
	}); err != nil {
		return nil, err
	}
	return s.summarise(r.Context(), user.ID)
}

func (s *Service) grant(w http.ResponseWriter, r *http.Request, user chat.User) (any, error) {
	var body struct{ Credits float64 }
	if err := api.Decode(w, r, &body); err != nil {
		return nil, err
	} else if body.Credits <= 0 || body.Credits > maxGrant {
		return nil, api.Invalid("credits must be above 0 and at most %d US dollars", maxGrant)
	}
	if err := s.Server.Gateway.DB.Write(r.Context(), func(tx *store.Tx) error {
		if err := s.Server.Meter.Grant(tx, user.ID, chat.USD(body.Credits)); err != nil {
			return err
		}
		return s.tell(tx, user.ID, fmt.Sprintf("You were granted %s", chat.USD(body.Credits)))
	}); err != nil {
		return nil, err
	}
	return s.summarise(r.Context(), user.ID)
}
