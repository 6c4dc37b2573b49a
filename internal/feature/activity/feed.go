// Package activity is the feed: what users have published, and each user's private notifications.
package activity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	// public is the audience of what is published. That of a notification is its user's id.
	public = ""

	maxLabel, maxDetail, maxURL = 200, 8000, 2000 // bytes
	// notificationLife is how long a notification is kept.
	notificationLife = 90 * 24 * time.Hour
	// workspaceReady is told once, so its row is never pruned.
	workspaceReady = "workspace_ready"
)

// Roles says who acts, and who wants to hear of it.
type Roles interface {
	Actor(context.Context, *action.Call) (protocol.Actor, error)
	Followers(r store.Reader, roleID string) (userIDs []string, err error)
}

// A Feed stores activities, and streams them to those who watch.
type Feed struct {
	server   *api.Server
	db       *store.DB
	roles    Roles
	added    store.Topic[struct{}]
	stream   stream
	welcomed sync.Map // ids of users who are known to have had workspace_ready
}

// New returns a feed, and adds its routes.
func New(server *api.Server, roles Roles) *Feed {
	db := server.Gateway.DB
	f := &Feed{server: server, db: db, roles: roles, added: store.NewTopic[struct{}](db, "activity"), stream: stream{db: db}}
	f.added.Subscribe(func(struct{}) { f.stream.wake() })
	db.OnGap(f.stream.wake)
	f.serve()
	return f
}

// Publish adds an activity that everyone may see, as its actor's, and returns it as stored.
func (f *Feed) Publish(tx *store.Tx, a protocol.Activity) (protocol.Activity, error) {
	a.ID, a.Visibility, a.Category = cmp.Or(a.ID, uuid.NewString()), protocol.Public, "social"
	a.TopicID, a.Target.ID = cmp.Or(a.TopicID, a.ID), cmp.Or(a.Target.ID, a.ID)
	err := f.insert(tx, a.Actor.UserID, public, &a)
	return a, err
}

// Notify adds an activity that only one user may see. Without an actor, it is Claw's.
func (f *Feed) Notify(tx *store.Tx, userID string, a protocol.Activity) error {
	a.ID, a.Visibility, a.Category = uuid.NewString(), protocol.Private, "notification"
	a.Actor.DisplayName = cmp.Or(a.Actor.DisplayName, "Claw")
	if err := f.insert(tx, userID, userID, &a); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM activities WHERE audience = $1 AND at < $2 AND action <> $3`, userID, time.Now().Add(-notificationLife).UnixMicro(), workspaceReady)
}

// Retract removes one of a user's activities, with the comments and notifications that came of it.
func (f *Feed) Retract(tx *store.Tx, userID, id string) error {
	removed, err := tx.Change(`DELETE FROM activities WHERE id = $1 AND user_id = $2`, id, userID)
	if err == nil && removed == 0 {
		return store.ErrNotFound
	}
	return err
}

func (f *Feed) insert(tx *store.Tx, userID, audience string, a *protocol.Activity) error {
	if err := tx.Lock("activities"); err != nil {
		return err
	}
	last, err := latest(tx)
	if err != nil {
		return err
	}
	at := max(time.Now().UnixMicro(), last+1)
	a.CreatedAt = time.UnixMicro(at).UTC()
	a.Target.Label, a.Target.Detail = text.Line(a.Target.Label, maxLabel), text.Head(text.Printable(a.Target.Detail), maxDetail)
	tx.OnCommit(func() { f.added.Publish(struct{}{}) })
	return tx.Exec(`INSERT INTO activities (at, id, user_id, parent_id, audience, action, role_id, target_type, topic_id, search, body)
		VALUES ($1, $2, $3, NULLIF($4, ''), $5, $6, $7, $8, $9, $10, $11)`,
		at, a.ID, userID, a.ParentID, audience, a.Action, a.Actor.RoleID, a.Target.Type, a.TopicID,
		strings.ToLower(a.Target.Label+"\n"+a.Target.Detail), store.JSON(a))
}

func latest(r store.Reader) (int64, error) {
	return store.One(r, store.Column[int64], `SELECT COALESCE(MAX(at), 0) FROM activities`)
}

// Unreached keeps a reply that could not be pushed to its own chat as a notification.
func (f *Feed) Unreached(tx *store.Tx, userID string, reply chat.Reply) error {
	words := reply.Text
	if reply.File != nil {
		words = strings.TrimSpace(words + "\n" + reply.File.Path)
	}
	return f.Notify(tx, userID, protocol.Activity{
		Action: "message_received", Verb: protocol.Verb{English: "sent you a message"},
		Target: protocol.Target{Type: "message", Label: words, Detail: words},
	})
}

// Welcome is middleware that makes a member's workspace at their first turn, and tells them so.
func (f *Feed) Welcome(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		if _, done := f.welcomed.Load(turn.User.ID); !done && turn.User.Rank >= chat.Member {
			if root, err := f.server.Gateway.Spaces.Root(turn.User.ID); err == nil && root.Close() == nil {
				turn.AtEnd(func(tx *store.Tx) error { return f.welcome(tx, turn.User.ID) })
			}
		}
		return next(ctx, turn)
	}
}

func (f *Feed) welcome(tx *store.Tx, userID string) error {
	tx.OnCommit(func() { f.welcomed.Store(userID, true) })
	if err := tx.Lock("activities"); err != nil {
		return err
	}
	_, err := store.One(tx, store.Column[string], `SELECT id FROM activities WHERE audience = $1 AND action = $2`, userID, workspaceReady)
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return f.Notify(tx, userID, protocol.Activity{
		Action: workspaceReady, Verb: protocol.Verb{English: "set up your workspace"},
		Target: protocol.Target{Type: "workspace", ID: userID, Label: "Your workspace is ready"},
	})
}

// A filter picks activities.
type filter struct {
	audiences                                 []string
	before                                    int64 // 0 for no bound
	action, roleID, targetType, topicID, text string
	limit                                     int
}

func activityField(a *protocol.Activity) []any { return []any{store.JSON(a)} }

// list returns the newest first. Each audience is one walk down an index.
func (f *Feed) list(ctx context.Context, wanted filter) ([]protocol.Activity, error) {
	all := []protocol.Activity{}
	for _, audience := range wanted.audiences {
		var where store.Where
		where.And("audience = ?", audience)
		if wanted.before != 0 {
			where.And("at < ?", wanted.before)
		}
		where.Equal("action", wanted.action)
		where.Equal("role_id", wanted.roleID)
		where.Equal("target_type", wanted.targetType)
		where.Equal("topic_id", wanted.topicID)
		where.Contains("search", wanted.text)
		if audience == public {
			if err := f.db.Narrow(ctx, &where, "public_trigrams", "at", wanted.text); err != nil {
				return nil, err
			}
		}
		query := `SELECT body FROM activities` + where.String() + ` ORDER BY at DESC LIMIT ` + where.Arg(wanted.limit)
		found, err := store.All(f.db.Read(ctx), activityField, query, where.Args...)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b protocol.Activity) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return all[:min(len(all), wanted.limit)], nil
}

// get returns an activity that is public or the user's.
func get(r store.Reader, userID, id string) (protocol.Activity, error) {
	return store.One(r, activityField, `SELECT body FROM activities WHERE id = $1 AND audience IN ('', $2)`, id, userID)
}
