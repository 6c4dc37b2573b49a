package roles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"claw/internal/action"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	maxName         = 32
	maxInstructions = 8000
	maxRoles        = 100 // of a user's own, and of those that they follow
)

type arguments struct {
	Action       string `json:"action" enum:"list,save,delete,publish,unpublish,browse,follow,unfollow"`
	Name         string `json:"name,omitempty" help:"or role_id"`
	Instructions string `json:"instructions,omitempty"`
	Model        string `json:"model,omitempty"`
}

func (a *arguments) Check() error {
	a.Name = strings.ToLower(strings.TrimPrefix(strings.TrimSpace(text.Clean(a.Name)), "@"))
	a.Instructions = strings.TrimSpace(text.Clean(a.Instructions))
	switch {
	case a.Name == "" && a.Action != "list" && a.Action != "browse":
		return errors.New("name is required")
	case len(a.Instructions) > maxInstructions:
		return fmt.Errorf("instructions may have at most %d bytes", maxInstructions)
	}
	return nil
}

// Actions declares the tool.
func (s *Service) Actions() []*action.Action {
	return []*action.Action{action.New(action.Spec{
		Name: "role", Permission: mayUse(), Private: true, Ordered: true, Repeatable: true,
		Tool: "Personas that the user addresses as @name. save creates or changes one; browse lists published ones.",
	}, s.tool)}
}

func (s *Service) tool(ctx context.Context, call *action.Call, args arguments) (result any, err error) {
	switch args.Action {
	case "list":
		return s.list(ctx, call.User.ID)
	case "browse":
		return browse(s.db().Read(ctx), args.Name)
	}
	var provider string
	if args.Model != "" {
		if provider, err = s.ResolveModel(args.Model); err != nil {
			return nil, err
		}
	}
	approved, err := question(s.db().Read(ctx), call, args)
	if approved != "" {
		err = s.Server.Gateway.Actions.Confirm(ctx, call, approved)
	}
	if err != nil {
		return nil, err
	}
	err = s.db().Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("roles " + call.User.ID); err != nil {
			return err
		}
		needed, err := question(tx, call, args)
		if err != nil {
			return err
		}
		if needed != "" && needed != approved {
			return errors.New("the role has changed meanwhile; try again")
		}
		switch args.Action {
		case "save":
			result, err = save(tx, call.User.ID, args, provider)
		case "follow":
			result, err = follow(tx, call.User.ID, args.Name)
		case "unfollow":
			result, err = unfollow(tx, call.User.ID, args.Name)
		default:
			result, err = s.change(tx, call.User.ID, args)
		}
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("there is no role %q to %s", text.Line(args.Name, 40), args.Action)
	}
	return result, err
}

// question is what the user must say yes to, if the model would show others something new: a page that it has read may have put it up to that.
func question(r store.Reader, call *action.Call, args arguments) (string, error) {
	role, err := find(r, selectOwn, call.User.ID, args.Name)
	switch {
	case errors.Is(err, store.ErrNotFound) || !call.ByModel:
		return "", nil
	case err != nil:
		return "", err
	case args.Action == "save" && role.Published && args.Instructions != "":
		role.Instructions = args.Instructions
	case args.Action != "publish" || role.Published:
		return "", nil
	}
	return "Publish the role @" + role.Name + ", so that every member can read these instructions?\n" + role.Instructions, nil
}

// browse lists the newest published roles whose name holds a piece.
func browse(r store.Reader, piece string) (roster, error) {
	var where store.Where
	where.And("r.published = ?", true)
	where.Contains("r.name", piece)
	found, err := store.All(r, roleFields, selectRoles+where.String()+` ORDER BY r.created_at DESC LIMIT 30`, where.Args...)
	for i := range found {
		found[i].Instructions, found[i].Model = text.Head(found[i].Instructions, 300), ""
	}
	return found, err
}

func roomFor(tx *store.Tx, table, userID string) error {
	n, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM `+table+` WHERE user_id = $1`, userID)
	if n >= maxRoles {
		return fmt.Errorf("a user can have %d %s", maxRoles, table)
	}
	return err
}

func newRole(tx *store.Tx, userID string, args arguments) (Role, error) {
	switch {
	case addressee("@"+args.Name) != args.Name || utf8.RuneCountInString(args.Name) > maxName:
		return Role{}, fmt.Errorf("a name is one word of at most %d letters, digits, - and _", maxName)
	case args.Instructions == "":
		return Role{}, errors.New("a new role needs instructions")
	}
	return Role{ID: uuid.NewString(), Name: args.Name}, roomFor(tx, "roles", userID)
}

func save(tx *store.Tx, userID string, args arguments, provider string) (string, error) {
	role, err := find(tx, selectOwn, userID, args.Name)
	if errors.Is(err, store.ErrNotFound) {
		role, err = newRole(tx, userID, args)
	}
	if err != nil {
		return "", err
	}
	role.Instructions = cmp.Or(args.Instructions, role.Instructions)
	if args.Model != "" {
		role.Model = provider
	}
	return "Saved. Start a message with @" + role.Name + " to talk to it.", tx.Exec(`INSERT INTO roles (id, user_id, name, instructions, model, published, created_at)
		VALUES ($1, $2, $3, $4, $5, FALSE, $6) ON CONFLICT (id) DO UPDATE SET instructions = $4, model = $5`,
		role.ID, userID, role.Name, role.Instructions, role.Model, store.Now())
}

// change publishes, unpublishes or deletes a role. The activity that shows a published role has the role's id.
func (s *Service) change(tx *store.Tx, userID string, args arguments) (string, error) {
	role, err := find(tx, selectOwn, userID, args.Name)
	if err != nil {
		return "", err
	}
	if args.Action == "publish" && role.Published {
		return "@" + role.Name + " is published already, as " + role.ID + ".", nil
	}
	if err := s.Feed.Retract(tx, userID, role.ID); err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	switch args.Action {
	case "delete":
		return "Deleted @" + role.Name + ".", tx.Exec(`DELETE FROM roles WHERE id = $1`, role.ID)
	case "unpublish":
		if err := tx.Exec(`DELETE FROM follows WHERE role_id = $1`, role.ID); err != nil {
			return "", err
		}
		return "@" + role.Name + " is private.", tx.Exec(`UPDATE roles SET published = FALSE WHERE id = $1`, role.ID)
	}
	if _, err := s.Feed.Publish(tx, protocol.Activity{
		ID: role.ID, Action: "role_publish", Verb: protocol.Verb{English: "was published as a role"},
		Actor:  protocol.Actor{RoleID: role.ID, UserID: userID, DisplayName: role.Name},
		Target: protocol.Target{Type: "role", Label: "@" + role.Name},
	}); err != nil {
		return "", err
	}
	return "Published @" + role.Name + " as " + role.ID + ". Members can read its instructions and follow it.",
		tx.Exec(`UPDATE roles SET published = TRUE WHERE id = $1`, role.ID)
}

func follow(tx *store.Tx, userID, name string) (string, error) {
	found, err := store.All(tx, roleFields, selectRoles+` WHERE r.published AND r.user_id <> $1 AND $2 IN (r.name, r.id) LIMIT 2`, userID, name)
	switch {
	case len(found) == 0:
		return "", cmp.Or(err, store.ErrNotFound)
	case len(found) > 1:
		return "", errors.New("several published roles have that name; browse, and give the role_id")
	}
	role := found[0]
	followed, err := store.All(tx, roleFields, selectFollowed, userID)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(followed, func(r Role) bool { return r.Name == role.Name }); i < 0 {
		err = roomFor(tx, "follows", userID)
	} else if followed[i].ID != role.ID {
		err = fmt.Errorf("unfollow the other @%s first", role.Name)
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Following @%s by %s, with these instructions: %q", role.Name, role.Owner, role.Instructions),
		tx.Exec(`INSERT INTO follows (user_id, role_id, instructions) VALUES ($1, $2, $3)
			ON CONFLICT (user_id, role_id) DO UPDATE SET instructions = $3`, userID, role.ID, role.Instructions)
}

func unfollow(tx *store.Tx, userID, name string) (string, error) {
	role, err := find(tx, selectFollowed, userID, name)
	if err != nil {
		return "", err
	}
	return "No longer following @" + role.Name + ".", tx.Exec(`DELETE FROM follows WHERE user_id = $1 AND role_id = $2`, userID, role.ID)
}
