// Package users lets the owner manage the people on the gateway: their plans, their credits, and their removal.
package users

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
	"claw/internal/workspace"
)

// maxGrant catches a slip of the finger, and keeps sums far from overflow.
const maxGrant = 100_000

// An Office holds what the routes work on.
type Office struct {
	Server *api.Server
	Config *config.Config
	// Invite returns a pairing code that makes a new member.
	Invite func(ctx context.Context, name, deviceID string) (string, error)
	// Notify tells a user's private feed.
	Notify func(tx *store.Tx, userID string, a protocol.Activity) error
	// Forget deletes a conversation.
	Forget func(tx *store.Tx, conversation string) error
}

// Serve adds the routes.
func (o *Office) Serve() {
	const path = protocol.Prefix + "/users"
	need := access.Permission{Name: "security:users", Rank: chat.Owner}
	o.Server.HandleIf(need, "GET "+path, o.list)
	o.Server.HandleIf(need, "POST "+path+"/invite", o.invite)
	o.Server.HandleIf(need, "PUT "+path+"/{user}/plan", o.onUser(o.setPlan))
	o.Server.HandleIf(need, "POST "+path+"/{user}/credits", o.onUser(o.grant))
	o.Server.HandleIf(need, "DELETE "+path+"/{user}", o.onUser(o.remove))
}

type summary struct {
	ID string `json:"user_id"`
	protocol.Balance
	Rank       chat.Rank `json:"rank"`
	SpentToday float64   `json:"spent_today"`
	CreatedAt  time.Time `json:"created_at"`
}

func (o *Office) summarise(ctx context.Context, userID string) (summary, error) {
	u, err := o.Server.Gateway.Directory.User(ctx, userID)
	if err != nil {
		return summary{}, err
	}
	account, err := o.Server.Meter.Account(ctx, u)
	return summary{u.ID, protocol.Balance{DisplayName: u.Name, Credits: account.Credits().Dollars(), Membership: u.Plan}, u.Rank, account.Spent.Dollars(), u.Created}, err
}

func (o *Office) ids(r *http.Request, clauses string, args ...any) ([]string, error) {
	return store.All(o.Server.Gateway.DB.Read(r.Context()), store.Column[string], `SELECT id FROM users `+clauses, args...)
}

func (o *Office) list(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	const size = 100
	page, err := api.Count(r, "page", 1, 1<<20)
	if err != nil {
		return err
	}
	ids, err := o.ids(r, `ORDER BY created_at, id LIMIT $1 OFFSET $2`, size+1, (page-1)*size)
	if err != nil {
		return err
	}
	summaries := make([]summary, min(size, len(ids)))
	for i := range summaries {
		if summaries[i], err = o.summarise(r.Context(), ids[i]); err != nil {
			return err
		}
	}
	return api.Respond(w, map[string]any{"users": summaries, "has_more": len(ids) > size})
}

func (o *Office) invite(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var body struct{ Name string }
	if err := api.Decode(w, r, &body); err != nil {
		return err
	}
	name := text.Line(body.Name, 64)
	if name == "" {
		return api.Invalid("give the new member's name")
	}
	code, err := o.Invite(r.Context(), name, caller.Token.DeviceID)
	if err != nil {
		return err
	}
	return api.Respond(w, map[string]string{"name": name, "code": code, "next": "Within five minutes, " + name + " sends the gateway: verify " + code})
}

// find returns the user that the path names by id or else by name.
func (o *Office) find(r *http.Request) (chat.User, error) {
	name, directory := api.Param(r, "user"), o.Server.Gateway.Directory
	if user, err := directory.User(r.Context(), name); !errors.Is(err, store.ErrNotFound) {
		return user, err
	}
	switch ids, err := o.ids(r, `WHERE lower(name) = lower($1) LIMIT 2`, name); {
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
func (o *Office) onUser(change func(http.ResponseWriter, *http.Request, chat.User) (any, error)) func(http.ResponseWriter, *http.Request, api.Caller) error {
	return func(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
		user, err := o.find(r)
		if err != nil {
			return err
		}
		result, err := change(w, r, user)
		if err != nil {
			return err
		}
		return api.Respond(w, result)
	}
}

func (o *Office) tell(tx *store.Tx, userID, news string) error {
	return o.Notify(tx, userID, protocol.Activity{
		Action: "credit_change", Verb: protocol.Verb{English: "changed your credits"}, Target: protocol.Target{Type: "credit", ID: userID, Label: news},
	})
}

func (o *Office) setPlan(w http.ResponseWriter, r *http.Request, user chat.User) (_ any, err error) {
	var body struct{ Plan string }
	if err := api.Decode(w, r, &body); err != nil {
		return nil, err
	}
	plans := append(slices.Sorted(maps.Keys(o.Config.Plans)), "free")
	i := slices.IndexFunc(plans, func(plan string) bool { return strings.EqualFold(plan, strings.TrimSpace(body.Plan)) })
	if i < 0 {
		return nil, api.Invalid("there is no plan %q; there are: %s. Add one as [plans.NAME] in config.toml.", text.Line(body.Plan, 40), strings.Join(plans, ", "))
	}
	if user, err = o.Server.Gateway.Directory.Update(r.Context(), user.ID, func(u *chat.User) { u.Plan = plans[i] }); err != nil {
		return nil, err
	}
	if err := o.Server.Gateway.DB.Write(r.Context(), func(tx *store.Tx) error {
		return o.tell(tx, user.ID, fmt.Sprintf("Your plan is now %s, with %s a day", user.Plan, chat.USD(*o.Config.Plan(user.Plan).DailyUSD)))
	}); err != nil {
		return nil, err
	}
	return o.summarise(r.Context(), user.ID)
}

func (o *Office) grant(w http.ResponseWriter, r *http.Request, user chat.User) (any, error) {
	var body struct{ Credits float64 }
	if err := api.Decode(w, r, &body); err != nil {
		return nil, err
	} else if body.Credits <= 0 || body.Credits > maxGrant {
		return nil, api.Invalid("credits must be above 0 and at most %d US dollars", maxGrant)
	}
	if err := o.Server.Gateway.DB.Write(r.Context(), func(tx *store.Tx) error {
		if err := o.Server.Meter.Grant(tx, user.ID, chat.USD(body.Credits)); err != nil {
			return err
		}
		return o.tell(tx, user.ID, fmt.Sprintf("You were granted %s", chat.USD(body.Credits)))
	}); err != nil {
		return nil, err
	}
	return o.summarise(r.Context(), user.ID)
}

func (o *Office) remove(_ http.ResponseWriter, r *http.Request, user chat.User) (any, error) {
	if user.Rank == chat.Owner {
		return nil, api.Invalid("the owner cannot be removed")
	}
	g, result := o.Server.Gateway, map[string]any{"removed": true, "user_id": user.ID}
	if err := g.DB.Write(r.Context(), func(tx *store.Tx) error {
		devices, err := g.Directory.Devices(tx, user.ID)
		if err != nil {
			return err
		}
		for _, device := range devices {
			if device.Vouched {
				result["warning"] = fmt.Sprintf("Take %s out of [channels.%s] in config.toml, or the next start lets them in again.", device.Source, device.Channel)
			}
			if err := g.Evict(tx, device); err != nil {
				return err
			}
		}
		return o.erase(tx, user.ID)
	}); err != nil {
		return nil, err
	}
	if err := removeSpace(g.Spaces, user.ID); err != nil {
		return nil, err
	}
	return result, g.DB.Scrub(r.Context())
}

// removeSpace also deletes folders that are read-only, as Go's module cache is.
func removeSpace(spaces workspace.Spaces, userID string) error {
	_ = os.Chmod(spaces.Dir(userID), 0o700) // RemoveAll reports what matters of these faults
	if root, err := spaces.Root(userID); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		_ = root.Close()
	}
	return os.RemoveAll(spaces.Dir(userID))
}

// erase deletes a user, and the rows that do not go with theirs by themselves.
func (o *Office) erase(tx *store.Tx, userID string) error {
	g := o.Server.Gateway
	if err := g.Stop(tx, gateway.Selection{UserID: userID}); err != nil {
		return err
	}
	conversations, err := store.All(tx, store.Column[string], `SELECT DISTINCT conversation FROM log WHERE space = $1`, userID)
	if err != nil {
		return err
	}
	for _, conversation := range conversations {
		if err := o.Forget(tx, conversation); err != nil {
			return err
		}
	}
	for _, query := range []string{
		`DELETE FROM outbox WHERE chat LIKE $1 || '/%'`,
		`DELETE FROM received WHERE id LIKE '%:' || $1 || '/%'`, // these ids hold the names of their sessions
		`DELETE FROM spend WHERE user_id = $1`,
		`DELETE FROM users WHERE id = $1`,
	} {
		if err := tx.Exec(query, userID); err != nil {
			return err
		}
	}
	g.Directory.Changed(tx)
	return g.DB.PurgeTrigrams(tx)
}
