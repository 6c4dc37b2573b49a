package hass

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

const (
	// maxFrame is large because all states come in one message.
	maxFrame = 64 << 20
	// patience bounds the wait for the answer to a command.
	patience = 30 * time.Second
)

var errBadToken = errors.New("it refused the access token; put a long-lived one from your Home Assistant profile into [hass].token, and restart Claw")

var errLost = errors.New("the connection to Home Assistant was lost")

type object = map[string]any

// A frame is any message from Home Assistant.
type frame struct {
	ID      int64           `json:"id"`
	Type    string          `json:"type"`
	Version string          `json:"ha_version"`
	Result  json.RawMessage `json:"result"`
	Error   *refusal        `json:"error"`
	Event   struct {
		Data struct {
			EntityID string  `json:"entity_id"`
			New      *entity `json:"new_state"`
		} `json:"data"`
	} `json:"event"`
}

// A refusal is Home Assistant's answer to a command that failed.
type refusal struct {
	Key     string `json:"translation_key"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return fmt.Sprintf("Home Assistant says: %.500s", r.Message) }

// A socket is one signed-in connection.
type socket struct {
	conn    *websocket.Conn
	version string
	closed  chan struct{} // once read has returned

	writing sync.Mutex // ids must arrive in rising order
	lastID  int64
	waiting sync.Map // id → func(frame)
}

func dial(ctx context.Context, url, token string) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, url+"/api/websocket", nil)
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxFrame)
	var hello, verdict frame
	if err = wsjson.Read(ctx, conn, &hello); err == nil && hello.Type == "auth_required" {
		if err = wsjson.Write(ctx, conn, object{"type": "auth", "access_token": token}); err == nil {
			err = wsjson.Read(ctx, conn, &verdict)
		}
	}
	switch {
	case err != nil:
	case verdict.Type == "auth_ok":
		return &socket{conn: conn, version: verdict.Version, closed: make(chan struct{})}, nil
	case verdict.Type == "auth_invalid":
		err = errBadToken
	default:
		err = errors.New("what answers at [hass].url is not Home Assistant")
	}
	_ = conn.CloseNow()
	return nil, err
}

// read hands out answers and changes, in the order of their arrival, until the connection ends.
func (s *socket) read(ctx context.Context, changed func(id string, now *entity)) error {
	defer close(s.closed)
	for {
		var f frame
		if err := wsjson.Read(ctx, s.conn, &f); err != nil {
			return fmt.Errorf("the connection was lost: %w", err)
		}
		if f.Type == "event" {
			changed(f.Event.Data.EntityID, f.Event.Data.New)
		} else if take, ok := s.waiting.LoadAndDelete(f.ID); ok {
			take.(func(frame))(f)
		}
	}
}

// ask sends a command, and decodes its result unless that is nil.
func (s *socket) ask(ctx context.Context, command string, args object, result any) error {
	var encoded json.RawMessage
	if err := s.exchange(ctx, command, args, func(r json.RawMessage) error { encoded = r; return nil }); err != nil || result == nil {
		return err
	}
	return json.Unmarshal(encoded, result)
}

// exchange sends a command, and runs take on its result before any later message is read.
func (s *socket) exchange(ctx context.Context, command string, args object, take func(json.RawMessage) error) error {
	answered := make(chan error, 1)
	s.writing.Lock()
	s.lastID++
	message := object{"id": s.lastID, "type": command}
	maps.Copy(message, args)
	s.waiting.Store(s.lastID, func(f frame) {
		if f.Error != nil {
			answered <- f.Error
		} else {
			answered <- take(f.Result)
		}
	})
	defer s.waiting.Delete(s.lastID)
	// A write whose context ends closes the connection, which is not the caller's to close.
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	err := wsjson.Write(limit, s.conn, message)
	s.writing.Unlock()
	if err != nil {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-limit.Done():
		return errors.New("no answer came from Home Assistant in 30 seconds; it may still do what was asked")
	case <-s.closed:
		return fmt.Errorf("%w before it answered; it may have done what was asked", errLost)
	}
}
