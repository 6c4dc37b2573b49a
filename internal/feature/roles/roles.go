// Package roles gives a user personas with their own instructions and model.
// A message that starts with @name is answered by that role.
package roles

import (
	"context"
	"errors"
	"net/http"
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
)

func mayUse() access.Permission { return access.Permission{Name: "tools:roles", Rank: chat.Member} }

// A Feed shows that a role is published.
type Feed interface {
	Publish(*store.Tx, protocol.Activity) (protocol.Activity, error)
	Retract(tx *store.Tx, userID, id string) error
}

// A Cast holds everyone's roles.
type Cast struct {
	Server *api.Server
	Feed   Feed
	// ResolveModel returns the provider that a name means.
	ResolveModel func(name string) (string, error)
}

func (c *Cast) db() *store.DB { return c.Server.Gateway.DB }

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

type list struct {
	Roles     []Role `json:"roles"`
	Following []Role `json:"following"`
}

func (c *Cast) list(ctx context.Context, userID string) (l list, err error) {
	if l.Roles, err = store.All(c.db().Read(ctx), roleFields, selectOwn+` ORDER BY r.name`, userID); err == nil {
		l.Following, err = store.All(c.db().Read(ctx), roleFields, selectFollowed+` ORDER BY r.name`, userID)
	}
	return l, err
}

// Serve adds the route.
func (c *Cast) Serve() {
	c.Server.HandleIf(mayUse(), "GET "+protocol.Prefix+"/roles", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		l, err := c.list(r.Context(), caller.ID)
		if err != nil {
			return err
		}
		self := Role{ID: caller.ID, Name: caller.Name, Category: "default", Model: caller.Model, Owner: caller.Name, CreatedAt: caller.Created}
		l.Roles = append([]Role{self}, l.Roles...)
		return api.Respond(w, l)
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
func (c *Cast) addressed(ctx context.Context, call *action.Call, queries ...string) (Role, error) {
	name := addressee(call.Message.Text)
	if name == "" || !c.Server.Gateway.Actions.Policy.Allows(call.User.Rank, mayUse()) {
		return Role{}, store.ErrNotFound
	}
	for _, query := range queries {
		role, err := find(c.db().Read(ctx), query, call.User.ID, name)
		// A group would get to hear a private role's instructions.
		if !errors.Is(err, store.ErrNotFound) && (err != nil || role.Published || call.Message.Group == "") {
			return role, err
		}
	}
	return Role{}, store.ErrNotFound
}

// Play is middleware that has the addressed role answer.
func (c *Cast) Play(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		role, err := c.addressed(context.WithoutCancel(ctx), &turn.Call, selectOwn, selectFollowed)
		if err == nil {
			turn.Instructions = append(turn.Instructions, "# Your role\nThe user addresses you as @"+role.Name+". Answer as "+role.Name+":\n"+role.Instructions)
			if role.Model != "" && c.Server.Gateway.Actions.Policy.Allows(turn.User.Rank, access.Permission{Name: "llm:model", Rank: chat.Member}) {
				turn.Model = role.Model
			}
		} else if !errors.Is(err, store.ErrNotFound) {
			return chat.Reply{}, err
		}
		return next(ctx, turn)
	}
}

// Actor is who acts in a call: the user's own role that it addresses, or else the user.
func (c *Cast) Actor(ctx context.Context, call *action.Call) (protocol.Actor, error) {
	role, err := c.addressed(ctx, call, selectOwn)
	if errors.Is(err, store.ErrNotFound) {
		role, err = Role{ID: call.User.ID, Name: call.User.Name}, nil
	}
	return protocol.Actor{RoleID: role.ID, UserID: call.User.ID, DisplayName: role.Name}, err
}

// Followers lists the users who follow a role.
func (c *Cast) Followers(r store.Reader, roleID string) ([]string, error) {
	return store.All(r, store.Column[string], `SELECT user_id FROM follows WHERE role_id = $1`, roleID)
}
