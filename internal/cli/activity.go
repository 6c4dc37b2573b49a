package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"claw/internal/client"
	"claw/internal/clock"
	"claw/internal/protocol"
)

type activityCommand struct {
	Recent activityRecent `cmd:"" default:"" help:"Print the latest 200. Needs no login."`
	List   activityList   `cmd:"" help:"Print a page, with filters."`
	Get    activityGet    `cmd:"" help:"Print one."`
	ByRole activityByRole `cmd:"" help:"Print what a role has published."`
	Watch  activityWatch  `cmd:"" help:"Stream what is published, and your notifications."`
}

type (
	activityRecent struct{}
	activityList   struct {
		Cursor      string `query:"cursor" placeholder:"TIME" help:"The next_cursor of the page before."`
		Limit       int    `query:"limit" placeholder:"N" help:"50 at most."`
		Action      string `query:"action" help:"Such as aiwork_publish."`
		ActorRoleID string `query:"actor_role_id" placeholder:"ID" help:"Only this role's."`
		TargetType  string `query:"target_type" placeholder:"TYPE" help:"Such as aiwork, topic or comment."`
		Topic       string `query:"topic_id" placeholder:"ID" help:"Only this topic's."`
		Query       string `query:"q" placeholder:"TEXT" help:"A piece of the title or the text."`
		Visibility  string `query:"visibility" help:"public or private; else both."`
	}
	activityGet struct {
		ActivityID string `arg:""`
	}
	activityByRole struct {
		RoleID string `arg:""`
		Cursor string `query:"cursor" placeholder:"TIME" help:"The next_cursor of the page before."`
		Limit  int    `query:"limit" placeholder:"N" help:"50 at most."`
	}
)

func (activityRecent) Run(e *env) error { return e.showFeed("/recent") }
func (c activityList) Run(e *env) error { return e.showFeed(withQuery("", c)) }
func (c activityGet) Run(e *env) error  { return e.showFeed("/" + url.PathEscape(c.ActivityID)) }
func (c activityByRole) Run(e *env) error {
	return e.showFeed(withQuery("/by-role/"+url.PathEscape(c.RoleID), c))
}

// showFeed prints a part of the feed: what is published of it, for someone who is not signed in.
func (e *env) showFeed(path string) error {
	gateway, err := client.New(e.home)
	if err != nil {
		return report(nil, err)
	}
	var answer json.RawMessage
	if err = gateway.Do(e.ctx, http.MethodGet, "/activities"+path, nil, &answer); client.Status(err) == http.StatusUnauthorized {
		err = gateway.DoOpen(e.ctx, http.MethodGet, "/activities"+path, nil, &answer)
	}
	return report(answer, err)
}

type activityWatch struct {
	Topic         string `query:"topic_id" placeholder:"ID" help:"Only this topic."`
	IncludeReplay bool   `help:"Start with the last 50."`
}

// keepAlive is the time between pings: a proxy ends a connection that stays silent.
const keepAlive = 30 * time.Second

type feedEvent struct {
	Event   string `json:"event"`
	Channel string `json:"channel,omitempty"`
	Replay  bool   `json:"replay,omitempty"`
	*protocol.Activity
}

func (c activityWatch) Run(e *env) error {
	gateway, err := client.New(e.home)
	if err != nil {
		return failChat(err)
	}
	query := queryOf(c)
	query.Set(protocol.ReplayDone, "1")
	conn, err := gateway.Dial(e.ctx, "/activities/ws", query)
	if err != nil {
		return failChat(err)
	}
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	go func() {
		for clock.Sleep(e.ctx, keepAlive) {
			_ = conn.Ping(e.ctx) // the reader sees a failure too
		}
	}()
	err = c.print(e.ctx, conn)
	if e.ctx.Err() != nil {
		return emitKind("event", "closed", facts{"code": websocket.StatusNormalClosure})
	}
	closed, ok := errors.AsType[websocket.CloseError](err)
	if !ok {
		closed = websocket.CloseError{Code: websocket.StatusAbnormalClosure, Reason: "the connection was lost"}
	}
	return cmp.Or(emitKind("event", "closed", facts{"code": closed.Code, "reason": closed.Reason}), error(exitFailed))
}

// print returns once the connection has ended.
func (c activityWatch) print(ctx context.Context, conn *websocket.Conn) error {
	err := emit(feedEvent{Event: "connected"})
	for err == nil {
		var frame protocol.FeedFrame
		if err := wsjson.Read(ctx, conn, &frame); err != nil {
			return err
		}
		if frame.Type != protocol.Broadcast {
			err = emit(feedEvent{Event: frame.Type})
		} else if c.IncludeReplay || !frame.Replay {
			err = emit(feedEvent{Event: "activity", Channel: frame.Channel, Replay: frame.Replay, Activity: frame.Activity})
		}
	}
	return err
}
