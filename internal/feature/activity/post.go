package activity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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
		return f.digest(ctx, filter{audiences: []string{"", call.User.ID}, topicID: p.ID, text: text.Clean(p.Text), limit: 20})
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
		lines = append(lines, fmt.Sprintf("%s %s %s %s: %q %q %s", a.ID, a.CreatedAt.Format(time.RFC3339), a.Actor.DisplayName, a.Verb.English,
			a.Target.Label, text.Head(a.Target.Detail, 400), a.Target.URL))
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
	link, err := url.Parse(p.URL)
	switch {
	case a.Target.Label == "":
		return a, api.Invalid("give a title or a text")
	case len(p.Title) > maxLabel || len(p.Text) > maxDetail || len(p.URL) > 2000:
		return a, api.Invalid("a title has at most %d bytes, a text %d and a url 2000", maxLabel, maxDetail)
	case p.URL != "" && (err != nil || link.Scheme != "http" && link.Scheme != "https"):
		return a, api.Invalid("the url must start with http:// or https://")
	case p.Action == "comment" && p.ID == "":
		return a, api.Invalid("give the id of what to comment on")
	}
	return a, nil
}

// post publishes something, and tells the actor's followers and the author of what it answers.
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
	err = f.db.Write(ctx, func(tx *store.Tx) error {
		recent, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM activities WHERE user_id = $1 AND audience = '' AND at > $2`,
			call.User.ID, time.Now().Add(-time.Hour).UnixMicro())
		if err != nil {
			return err
		} else if recent >= maxPerHour {
			return api.Problem(http.StatusTooManyRequests, "RATE_LIMITED", fmt.Sprintf("You can publish %d items an hour. Try again later.", maxPerHour))
		}
		var parent protocol.Activity
		if p.ID != "" {
			if parent, err = get(tx, "", p.ID); errors.Is(err, store.ErrNotFound) {
				return fmt.Errorf("the published item %q was %w", text.Line(p.ID, 40), err)
			} else if err != nil {
				return err
			}
		}
		if draft.TopicID = parent.TopicID; p.Action == "comment" {
			draft.ParentID = cmp.Or(parent.ParentID, parent.ID) // no chains: removal cascades, and SQLite bounds its depth
		}
		if published, err = f.Publish(tx, draft); err != nil {
			return err
		}
		if p.Action == "comment" {
			return f.tell(tx, published, "comment_received", "commented on "+text.Line(parent.Target.Label, 60), parent.Actor.UserID)
		}
		followers, err := f.roles.Followers(tx, published.Actor.RoleID)
		if err != nil {
			return err
		}
		return f.tell(tx, published, "followed_publish", published.Verb.English, followers...)
	})
	return published, err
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
