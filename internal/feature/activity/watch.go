package activity

import (
	"context"
	"net/http"
	"slices"

	"github.com/coder/websocket/wsjson"

	"claw/internal/api"
	"claw/internal/protocol"
)

const (
	replaySize = 50
	maxTopics  = 100
	// maxLag is how many activities a watcher may fall behind.
	maxLag = 10_000
)

// A watcher is one connection to the activity socket.
type watcher struct {
	stream    *stream
	replay    []protocol.FeedFrame // what it is sent first
	at        *entry               // the last that it has passed
	audiences []string             // none if it wants one topic alone
	topics    []string
	subscribe chan string
}

func (f *Feed) watch(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	newest, err := f.stream.catchUp(r.Context())
	if err != nil {
		return err
	}
	watcher := &watcher{stream: &f.stream, at: newest, subscribe: make(chan string)}
	past := filter{audiences: []string{public}, before: newest.at + 1, topicID: api.Param(r, "topic_id"), limit: replaySize}
	if past.topicID != "" {
		watcher.topics = []string{past.topicID}
	} else {
		past.audiences = []string{public, caller.ID}
		watcher.audiences = past.audiences
	}
	if watcher.replay, err = f.replay(r.Context(), caller.ID, past); err != nil {
		return err
	}
	if r.URL.Query().Has(protocol.ReplayDone) { // the original client makes this event itself, and would print it twice
		watcher.replay = append(watcher.replay, protocol.FeedFrame{Type: protocol.ReplayDone})
	}
	return f.server.Upgrade(w, r, caller, watcher.read, watcher.write)
}

// replay returns past activities as a user's frames, oldest first.
func (f *Feed) replay(ctx context.Context, userID string, past filter) (frames []protocol.FeedFrame, err error) {
	found, err := f.list(ctx, past)
	for _, a := range slices.Backward(found) {
		channel := channelOf(public)
		if past.topicID != "" {
			channel = topicChannel(past.topicID)
		} else if a.Visibility == protocol.Private {
			channel = channelOf(userID)
		}
		frames = append(frames, protocol.FeedFrame{Type: protocol.Broadcast, Channel: channel, Replay: true, Activity: &a})
	}
	return frames, err
}

func (w *watcher) read(conn api.Conn) error {
	for {
		var frame protocol.FeedFrame
		if err := wsjson.Read(context.Background(), conn.Conn, &frame); err != nil {
			return err
		}
		if frame.Type == protocol.SubscribeTopic && api.ValidID(frame.TopicID) {
			select {
			case w.subscribe <- frame.TopicID:
			case <-conn.Life.Done():
			}
		}
	}
}

func (w *watcher) write(conn api.Conn) (err error) {
	for _, frame := range w.replay {
		if err := conn.Send(encode(frame)); err != nil {
			return err
		}
	}
	w.replay = nil
	for err == nil {
		select {
		case <-conn.Life.Done():
			return nil
		case topicID := <-w.subscribe:
			if len(w.topics) == maxTopics {
				w.topics = w.topics[1:]
			}
			w.topics = append(w.topics, topicID)
			err = conn.Send(encode(protocol.FeedFrame{Type: protocol.Subscribed, Channel: topicChannel(topicID), TopicID: topicID}))
		case <-w.at.grown:
			w.at = w.at.next
			err = w.pass(conn, w.at)
		}
	}
	return err
}

// pass sends an entry, if it is for this watcher.
func (w *watcher) pass(conn api.Conn, e *entry) error {
	switch {
	case w.stream.tail.Load().number-e.number > maxLag:
		return api.ErrSlow
	case e.audience == public && slices.Contains(w.topics, e.topicID):
		return conn.Send(e.topicFrame)
	case slices.Contains(w.audiences, e.audience):
		return conn.Send(e.frame)
	}
	return nil
}
