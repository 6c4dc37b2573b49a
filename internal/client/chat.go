package client

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/protocol"
)

const (
	// reconnectFor is how long a chat tries to get its connection back, as while the gateway restarts.
	reconnectFor = 2 * time.Minute
	// socketPatience is how long opening a socket, or writing a frame, may take.
	socketPatience = 30 * time.Second
	// maxFrame is far above any answer.
	maxFrame = 64 << 20
)

// ErrEnded is Next's error once the gateway has closed the chat in good order, as after "exit".
var ErrEnded = errors.New("the chat has ended")

// A Chat is a conversation over the chat socket. When the connection drops, it
// connects again and repeats the unanswered messages, which the gateway knows by their ids.
type Chat struct {
	// SessionID is the session that the gateway picked.
	SessionID string
	// OnDrop, if set, is called by Next before it tries to get a lost connection back.
	OnDrop func()

	client *Client
	query  url.Values
	typed  map[string]*chat.Typewriter // for a client that does not follow, what it has been given of each answer

	mu         sync.Mutex
	conn       *websocket.Conn
	unanswered []protocol.Request
}

// Dial opens a socket below /cli/v1.
func (c *Client) Dial(ctx context.Context, path string, query url.Values) (conn *websocket.Conn, err error) {
	err = c.authorised(ctx, func(token string) error {
		ctx, cancel := context.WithTimeout(ctx, socketPatience)
		defer cancel()
		var response *http.Response
		conn, response, err = websocket.Dial(ctx, c.URL+protocol.Prefix+path+"?"+query.Encode(), //nolint:bodyclose // Dial does
			&websocket.DialOptions{HTTPClient: httpClient(), HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}})
		if err == nil {
			conn.SetReadLimit(maxFrame)
			return nil
		} else if response != nil && response.Body != nil {
			return problemOf(response)
		}
		return c.unreachable(err)
	})
	return conn, err
}

// Chat opens a chat. The query may hold session_id, new_session=1, console, follow and once.
func (c *Client) Chat(ctx context.Context, query url.Values) (*Chat, error) {
	ch := &Chat{client: c, query: url.Values{}, typed: map[string]*chat.Typewriter{}}
	maps.Copy(ch.query, query)
	return ch, ch.connect(ctx)
}

func (ch *Chat) connect(ctx context.Context) error {
	ch.mu.Lock()
	ch.query.Del("awaiting")
	for _, request := range ch.unanswered {
		ch.query.Add("awaiting", request.ID)
	}
	ch.mu.Unlock()
	conn, err := ch.client.Dial(ctx, "/ws", ch.query)
	if err != nil {
		return err
	}
	var hello protocol.Frame
	if err := wsjson.Read(ctx, conn, &hello); err != nil {
		_ = conn.CloseNow()
		return ch.client.unreachable(err)
	}
	ch.query.Set("session_id", hello.SessionID)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.conn = conn
	if ch.SessionID == "" {
		ch.SessionID = hello.SessionID
	}
	for _, request := range ch.unanswered {
		ch.write(request)
	}
	return nil
}

// write leaves a failure to Next, which sees it too and mends it.
func (ch *Chat) write(request protocol.Request) {
	ctx, cancel := context.WithTimeout(context.Background(), socketPatience)
	defer cancel()
	_ = wsjson.Write(ctx, ch.conn, request)
}

// Send sends a message, and returns the id that its frames will carry.
func (ch *Chat) Send(content string) (id string, err error) {
	if len(content) > chat.MaxText {
		return "", chat.ErrTooLarge
	}
	request := protocol.Request{Action: "message", Content: content, ID: rand.Text()}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.unanswered = append(ch.unanswered, request)
	ch.write(request)
	return request.ID, nil
}

// Stop stops all of the user's work.
func (ch *Chat) Stop() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.write(protocol.Request{Action: "stop"})
}

// Next returns the next frame. One goroutine calls it, and keeps doing so: the gateway counts a reply as delivered once it is read.
func (ch *Chat) Next(ctx context.Context) (protocol.Frame, error) {
	for {
		var frame protocol.Frame
		err := wsjson.Read(ctx, ch.conn, &frame)
		switch status := websocket.CloseStatus(err); {
		case err == nil:
			if ch.note(&frame) {
				return frame, nil
			}
		case ctx.Err() != nil:
			return frame, context.Cause(ctx)
		case status == websocket.StatusNormalClosure:
			return frame, ErrEnded
		default:
			if err := ch.reconnect(ctx); err != nil {
				return frame, err
			}
			if ch.query.Has("follow") {
				return protocol.Frame{Type: protocol.Connected, SessionID: ch.SessionID}, nil
			}
		}
	}
}

// Frames calls Next from a goroutine until ctx ends. Its error comes last, on failed.
func (ch *Chat) Frames(ctx context.Context) (_ <-chan protocol.Frame, failed <-chan error) {
	frames, failure := make(chan protocol.Frame), make(chan error, 1)
	go func() {
		for {
			frame, err := ch.Next(ctx)
			if err != nil {
				failure <- err
				return
			}
			select {
			case frames <- frame:
			case <-ctx.Done():
			}
		}
	}()
	return frames, failure
}

// note keeps track of answers, and reports whether anything of the frame is new.
func (ch *Chat) note(frame *protocol.Frame) bool {
	switch {
	case frame.Ends():
		delete(ch.typed, frame.ID)
		ch.mu.Lock()
		defer ch.mu.Unlock()
		ch.unanswered = slices.DeleteFunc(ch.unanswered, func(r protocol.Request) bool { return r.ID == frame.ID })
	case frame.Type == protocol.Text && !ch.query.Has("follow"):
		if ch.typed[frame.ID] == nil {
			ch.typed[frame.ID] = new(chat.Typewriter)
		}
		frame.Content = ch.typed[frame.ID].Type(chat.Event{Kind: chat.Wrote, Text: frame.Content})
		return frame.Content != ""
	}
	return true
}

// reconnect gets a new connection, on which every answer starts from its beginning.
func (ch *Chat) reconnect(ctx context.Context) error {
	_ = ch.conn.CloseNow()
	if ch.OnDrop != nil {
		ch.OnDrop()
	}
	for _, typewriter := range ch.typed {
		typewriter.Type(chat.Event{Kind: chat.Rewound})
	}
	deadline := time.Now().Add(reconnectFor)
	for failures := 1; clock.Sleep(ctx, clock.Backoff(failures, 2*time.Second)); failures++ {
		err := ch.connect(ctx)
		refused := Status(err) != 0 && Status(err) < http.StatusInternalServerError
		if err == nil || refused || time.Now().After(deadline) {
			return err
		}
	}
	return context.Cause(ctx)
}

// Close ends the chat. Only with every answer read does it close in good order, so that the gateway keeps the others.
func (ch *Chat) Close() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if len(ch.unanswered) == 0 {
		_ = ch.conn.Close(websocket.StatusNormalClosure, "")
	}
	_ = ch.conn.CloseNow()
}
