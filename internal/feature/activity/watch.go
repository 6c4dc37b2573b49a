package activity

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"claw/internal/api"
	"claw/internal/protocol"
)

const (
	replaySize = 50
	maxTopics  = 100
	// A watcher is dropped when a frame takes it this long, or when it is this many behind.
	patience, maxLag = 15 * time.Second, 10_000
)

var (
	errSignedOut = errors.New("signed out")
	errSlow      = errors.New("the client does not keep up")
)

// A watcher is one connection to the activity socket.
type watcher struct {
	conn      *websocket.Conn
	at        *entry   // the last that it has passed
	audiences []string // none if it wants one topic alone
	topics    []string
	subscribe chan string
}

func (f *Feed) watch(w http.ResponseWriter, r *http.Request, caller api.Caller) (err error) {
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	defer f.server.OnSignOut(caller, func() { end(errSignedOut) })()
	k := &watcher{audiences: []string{"", caller.ID}, subscribe: make(chan string)}
	if k.at, err = f.stream.catchUp(ctx); err != nil {
		return err
	}
	past := filter{audiences: k.audiences, before: k.at.at + 1, topicID: api.Param(r, "topic_id"), limit: replaySize}
	if past.topicID != "" {
		k.audiences, k.topics, past.audiences = nil, []string{past.topicID}, []string{""}
	}
	replay, err := f.list(ctx, past)
	if err != nil {
		return err
	}
	if k.conn = f.server.Accept(w, r); k.conn == nil {
		return nil
	}
	defer k.conn.CloseNow() //nolint:errcheck // it may be closed already
	go func() { end(k.read(ctx)) }()

	for _, a := range slices.Backward(replay) {
		frame := protocol.FeedFrame{Type: protocol.Broadcast, Channel: channelOf(""), Replay: true, Activity: &a}
		if past.topicID != "" {
			frame.Channel = topicChannel(past.topicID)
		} else if a.Visibility == protocol.Private {
			frame.Channel = channelOf(caller.ID)
		}
		if k.write(encode(frame)) != nil {
			return nil
		}
	}
	// The original client makes this event itself, and would print it twice.
	if r.URL.Query().Has(protocol.ReplayDone) && k.write(encode(protocol.FeedFrame{Type: protocol.ReplayDone})) != nil {
		return nil
	}
	if err := k.follow(ctx, &f.stream); errors.Is(err, errSignedOut) || errors.Is(err, errSlow) {
		_ = k.conn.Close(websocket.StatusPolicyViolation, err.Error())
	}
	return nil
}

func (k *watcher) read(ctx context.Context) error {
	for {
		var frame protocol.FeedFrame
		if err := wsjson.Read(context.Background(), k.conn, &frame); err != nil {
			return err
		}
		if frame.Type == protocol.SubscribeTopic && api.ValidID(frame.TopicID) {
			select {
			case k.subscribe <- frame.TopicID:
			case <-ctx.Done():
			}
		}
	}
}

func (k *watcher) follow(ctx context.Context, s *stream) (err error) {
	for err == nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case topicID := <-k.subscribe:
			k.topics = append(k.topics[max(0, len(k.topics)+1-maxTopics):], topicID)
			err = k.write(encode(protocol.FeedFrame{Type: protocol.Subscribed, Channel: topicChannel(topicID), TopicID: topicID}))
		case <-k.at.grown:
			switch k.at = k.at.next; {
			case s.tail.Load().number-k.at.number > maxLag:
				return errSlow
			case k.at.topicFrame != nil && slices.Contains(k.topics, k.at.topicID):
				err = k.write(k.at.topicFrame)
			case slices.Contains(k.audiences, k.at.audience):
				err = k.write(k.at.frame)
			}
		}
	}
	return err
}

func (k *watcher) write(frame []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return k.conn.Write(ctx, websocket.MessageText, frame)
}
