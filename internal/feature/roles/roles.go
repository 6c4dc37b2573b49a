// Package roles gives a user personas with their own instructions and model.
// A message that starts with @name is answered by that role.
package roles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

func mayUse() access.Permission { return access.Permission{Name: "tools:roles", Rank: chat.Member} }

// A Feed shows that a role is published.
type Feed interface {
	Publish(*store.Tx, protocol.Activity) (protocol.Activity, error)
	Retract(tx *store.Tx, userID, id string) error
}

// A Service holds everyone's roles.
type Service struct {
	Server *api.Server
	Feed   Feed
	// ResolveModel returns the provider that a name means.
	ResolveModel func(name string) (string, error)
}

func (s *Service) db() *store.DB { return s.Server.Gateway.DB }

// A Role is a persona.
type Role struct {
	ID           string    `json:"role_id"`
	Name         string    `json:"name"`
	Category     string    `json:"category"` // "default" for the user themselves, else "custom"
	Instructions string    `json:"instructions,omitempty"`
	Model        string    `json:"model,omitempty"`
	Published    bool      `json:"published"`
	Owner        string    `json:"owner"`
	CreatedAt    time.Time `json:"created_at"`
}

func roleFields(r *Role) []any {
	r.Category = "custom"
	return []any{&r.ID, &r.Name, &r.Instructions, &r.Model, &r.Published, &r.Owner, store.Time(&r.CreatedAt)}
}

const (
	selectRoles = `SELECT r.id, r.name, r.instructions, r.model, r.published, u.name, r.created_at FROM roles r JOIN users u ON u.id = r.user_id`
	selectOwn   = selectRoles + ` WHERE r.user_id = $1`
	// A followed role runs on the follower's model, since the follower pays.
	selectFollowed = `SELECT r.id, r.name, f.instructions, '', r.published, u.name, r.created_at
		FROM follows f JOIN roles r ON r.id = f.role_id JOIN users u ON u.id = r.user_id WHERE f.user_id = $1`
)

// find returns one of the roles that a query selects, by its name or id.
func find(r store.Reader, query, userID, name string) (Role, error) {
	return store.One(r, roleFields, query+` AND $2 IN (r.name, r.id)`, userID, name)
}

// A roster is roles, which people read one to a line.
type roster []Role

func (r roster) String() string {
	var lines []string
	for _, role := range r {
		line := "@" + role.Name
		if role.Published {
			line += fmt.Sprintf(" (published by %s as %s)", role.Owner, role.ID)
		}
		lines = append(lines, line+": "+text.Line(role.Instructions, 300))
	}
	return cmp.Or(strings.Join(lines, "\n"), "No roles.")
}

type list struct {
	Roles     roster `json:"roles"`
	Following roster `json:"following"`
}

func (l list) String() string { return slices.Concat(l.Roles, l.Following).String() }

func (s *Service) list(ctx context.Context, userID string) (l list, err error) {
	if l.Roles, err = store.All(s.db().Read(ctx), roleFields, selectOwn+` ORDER BY r.name`, userID); err == nil {
		l.Following, err = store.All(s.db().Read(ctx), roleFields, selectFollowed+` ORDER BY r.name`, userID)
	}
	return l, err
}

// Serve adds the route.
func (s *Service) Serve() {
	s.Server.HandleIf(mayUse(), "GET "+protocol.Prefix+"/roles", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		l, err := s.list(r.Context(), caller.ID)
		self := Role{ID: caller.ID, Name: caller.Name, Category: "default", Model: caller.Model, Owner: caller.Name, CreatedAt: caller.Created}
		l.Roles = append(roster{self}, l.Roles...)
		return api.Result(w, l, err)
	})
}

func inName(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || r == '_' || r == '-'
}

// addressee is the name that a message starts with, or "".
func addressee(message string) string {
	rest, ok := strings.CutPrefix(strings.TrimSpace(message), "@")
	if !ok {
		return ""
	}
	return strings.ToLower(strings.TrimSuffix(rest, strings.TrimLeftFunc(rest, inName)))
}

// addressed returns the role of those queries that a call speaks to, or store.ErrNotFound.
func (s *Service) addressed(ctx context.Context, call *action.Call, queries ...string) (Role, error) {
	name := addressee(call.Message.Text)
	if name == "" || !s.Server.Gateway.Actions.Policy.Allows(call.User.Rank, mayUse()) {
		return Role{}, store.ErrNotFound
	}
	for _, query := range queries {
		role, err := find(s.db().Read(ctx), query, call.User.ID, name)
		switch {
		case errors.Is(err, store.ErrNotFound):
		case err == nil && call.Message.Group != "" && !role.Published: // the group would get to hear its instructions
		default:
			return role, err
		}
	}
	return Role{}, store.ErrNotFound
}

// Apply is middleware that has the addressed role answer.
func (s *Service) Apply(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		role, err := s.addressed(context.WithoutCancel(ctx), &turn.Call, selectOwn, selectFollowed)
		if errors.Is(err, store.ErrNotFound) {
			return next(ctx, turn)
		} else if err != nil {
			return chat.Reply{}, err
		}
		turn.Instructions = append(turn.Instructions, fmt.Sprintf("# Your role\nThe user addresses you as @%[1]s. Answer as %[1]s:\n%s", role.Name, role.Instructions))
		mayChooseModel := access.Permission{Name: "llm:model", Rank: chat.Member}
		if role.Model != "" && s.Server.Gateway.Actions.Policy.Allows(turn.User.Rank, mayChooseModel) {
			turn.Model = role.Model
		}
		return next(ctx, turn)
	}
}

// Actor is who acts in a call: the user's own role that it addresses, or else the user.
func (s *Service) Actor(ctx context.Context, call *action.Call) (protocol.Actor, error) {
	role, err := s.addressed(ctx, call, selectOwn)
	if errors.Is(err, store.ErrNotFound) {
		role, err = Role{ID: call.User.ID, Name: call.User.Name}, nil
	}
	return protocol.Actor{RoleID: role.ID, UserID: call.User.ID, DisplayName: role.Name}, err
}

// Followers lists the users who follow a role.
func (s *Service) Followers(r store.Reader, roleID string) ([]string, error) {
	return store.All(r, store.Column[string], `SELECT user_id FROM follows WHERE role_id = $1`, roleID)
}
