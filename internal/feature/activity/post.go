package activity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

const maxPerHour = 300

func mayPost() access.Permission { return access.Permission{Name: "tools:activity", Rank: chat.Member} }

// A post is the arguments of the tool, and the body of the route that publishes.
type post struct {
	Action string `json:"action" enum:"publish,topic,comment,list,delete"`
	Title  string `json:"title,omitempty"`
	Text   string `json:"text,omitempty" help:"or what to search"`
	URL    string `json:"url,omitempty"`
	ID     string `json:"id,omitempty" help:"item or topic"`
}

// Actions declares the tool.
func (f *Feed) Actions() []*action.Action {
	return []*action.Action{action.New(action.Spec{
		Name: "activity", Permission: mayPost(), Private: true, Ordered: true,
		Tool: "The public feed; post only when asked. list also shows notifications.",
	}, f.tool)}
}

func (f *Feed) tool(ctx context.Context, call *action.Call, p post) (any, error) {
	p.ID = text.Clean(p.ID)
	switch p.Action {
	case "list":
		return f.digest(ctx, filter{audiences: []string{public, call.User.ID}, topicID: p.ID, text: text.Clean(p.Text), limit: 20})
	case "delete":
		return "Deleted.", f.db.Write(ctx, func(tx *store.Tx) error { return f.Retract(tx, call.User.ID, p.ID) })
	}
	published, err := f.post(ctx, call, p)
	return "Published as " + published.ID, err
}

func (f *Feed) digest(ctx context.Context, wanted filter) (string, error) {
	found, err := f.list(ctx, wanted)
	var lines []string
	for _, a := range found {
		line := fmt.Sprintf("%s %s %s %s: %q", a.ID, a.CreatedAt.Format(time.RFC3339), a.Actor.DisplayName, a.Verb.English, a.Target.Label)
		if a.Target.Detail != "" && a.Target.Detail != a.Target.Label {
			line += fmt.Sprintf(" %q", text.Head(a.Target.Detail, 400))
		}
		lines = append(lines, strings.TrimSpace(line+" "+a.Target.URL))
	}
	return cmp.Or(strings.Join(lines, "\n"), "Nothing found."), err
}

func (p post) activity() (a protocol.Activity, err error) {
	a.Target = protocol.Target{Label: cmp.Or(strings.TrimSpace(p.Title), strings.TrimSpace(p.Text)), Detail: strings.TrimSpace(p.Text), URL: p.URL}
	switch p.Action {
	case "publish":
		a.Action, a.Verb.English, a.Target.Type = "aiwork_publish", "published", "aiwork"
	case "topic":
		a.Action, a.Verb.English, a.Target.Type = "topic_create", "opened a topic", "topic"
	case "comment":
		a.Action, a.Verb.English, a.Target.Type = "comment_create", "commented", "comment"
	default:
		return a, api.Invalid("action must be publish, topic or comment")
	}
	switch {
	case a.Target.Label == "":
		return a, api.Invalid("give a title or a text")
	case len(p.Title) > maxLabel || len(p.Text) > maxDetail || len(p.URL) > maxURL:
		return a, api.Invalid("a title has at most %d bytes, a text %d and a url %d", maxLabel, maxDetail, maxURL)
	case p.URL != "" && !text.IsWebAddress(p.URL):
		return a, api.Invalid("the url must start with http:// or https://")
	case p.Action == "comment" && p.ID == "":
		return a, api.Invalid("give the id of what to comment on")
	}
	return a, nil
}

// post publishes something for a caller. The model needs the user's yes for that.
func (f *Feed) post(ctx context.Context, call *action.Call, p post) (published protocol.Activity, err error) {
	draft, err := p.activity()
	if err != nil {
		return published, err
	}
	if draft.Actor, err = f.roles.Actor(ctx, call); err != nil {
		return published, err
	}
	if call.ByModel { // a page that it has read may have put it up to this
		question := strings.TrimSpace(strings.Join([]string{"Publish this on the feed, where anyone can read it?", p.Title, p.Text, p.URL}, "\n"))
		if err := f.server.Gateway.Actions.Confirm(ctx, call, question); err != nil {
			return published, err
		}
	}
	err = f.db.Write(ctx, func(tx *store.Tx) (err error) {
		if err := checkRate(tx, call.User.ID); err != nil {
			return err
		}
		published, err = f.publishUnder(tx, text.Clean(p.ID), draft)
		return err
	})
	return published, err
}

func checkRate(tx *store.Tx, userID string) error {
	if err := tx.Lock("activities"); err != nil {
		return err
	}
	recent, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM activities WHERE user_id = $1 AND audience = '' AND at > $2`,
		userID, time.Now().Add(-time.Hour).UnixMicro())
	if recent >= maxPerHour {
		return api.Problem(http.StatusTooManyRequests, "RATE_LIMITED", fmt.Sprintf("You can publish %d items an hour. Try again later.", maxPerHour))
	}
	return err
}

// publishUnder publishes a draft in the thread of an item, if one is named. It tells that item's author of a comment,
// and the actor's followers of anything else.
func (f *Feed) publishUnder(tx *store.Tx, itemID string, draft protocol.Activity) (published protocol.Activity, err error) {
	var item protocol.Activity
	if itemID != "" {
		item, err = get(tx, public, itemID)
		if errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("the published item %q was %w", text.Line(itemID, 40), err)
		}
		if err != nil {
			return published, err
		}
	}
	draft.TopicID = item.TopicID
	isComment := draft.Target.Type == "comment"
	if isComment {
		draft.ParentID = cmp.Or(item.ParentID, item.ID) // no chains: removal cascades, and SQLite bounds its depth
	}
	if published, err = f.Publish(tx, draft); err != nil {
		return published, err
	}
	if isComment {
		return published, f.tell(tx, published, "comment_received", "commented on "+text.Line(item.Target.Label, 60), item.Actor.UserID)
	}
	followers, err := f.roles.Followers(tx, published.Actor.RoleID)
	if err != nil {
		return published, err
	}
	return published, f.tell(tx, published, "followed_publish", published.Verb.English, followers...)
}

// tell notifies users of a public activity, unless it is their own.
func (f *Feed) tell(tx *store.Tx, about protocol.Activity, action, verb string, userIDs ...string) error {
	about.ParentID, about.Action, about.Verb.English = about.ID, action, verb
	for _, userID := range userIDs {
		if userID == about.Actor.UserID {
			continue
		}
		if err := f.Notify(tx, userID, about); err != nil {
			return err
		}
	}
	return nil
}
