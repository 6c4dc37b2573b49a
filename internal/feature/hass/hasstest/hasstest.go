// Package hasstest is a stand-in for Home Assistant, for what the real one cannot do on demand, such as a flood of changes.
package hasstest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// Token is the only one that a StandIn accepts.
const Token = "stand-in-token"

type object = map[string]any

// A StandIn serves states and their changes. Like the real one it wants a
// sign-in first and rising ids, and forgets a connection's subscription with it.
type StandIn struct {
	URL string
	// Logins counts the attempts to sign in.
	Logins atomic.Int64
	// Stalls leaves requests for history unanswered.
	Stalls atomic.Bool
	// Cuts is how many more requests for history end their connection.
	Cuts atomic.Int64

	mu     sync.Mutex
	states map[string]object
	conns  map[*websocket.Conn]int // the id of its subscription, or 0
	down   bool
	past   []record // nil unless KeepHistory was called
}

// NewStandIn starts one without entities.
func NewStandIn(t testing.TB) *StandIn {
	s := &StandIn{states: map[string]object{}, conns: map[*websocket.Conn]int{}}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = server.URL
	t.Cleanup(func() {
		s.SetDown(true)
		server.Close()
	})
	return s
}

// Config is the [hass] section for a server and a token.
func Config(url, token string) string {
	return fmt.Sprintf("\n[hass]\nurl = %q\ntoken = %q\n", url, token)
}

// SetDown cuts all connections and refuses new ones, or accepts them again.
func (s *StandIn) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	for conn := range s.conns {
		_ = conn.CloseNow()
	}
}

// KeepHistory makes it record states from now on, as Home Assistant does unless its recorder is off.
func (s *StandIn) KeepHistory() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.past = []record{}
}

type record struct {
	id, state string
	at        time.Time
}

type command struct {
	ID       int
	Type     string
	Entities []string  `json:"entity_ids"`
	Start    time.Time `json:"start_time"`
	End      time.Time `json:"end_time"`
}

func (s *StandIn) history(c command) map[string][]object {
	found := map[string][]object{}
	for _, r := range s.past {
		if slices.Contains(c.Entities, r.id) && r.at.After(c.Start) && r.at.Before(cmp.Or(c.End, time.Now())) {
			found[r.id] = append(found[r.id], object{"s": r.state, "lu": float64(r.at.UnixMicro()) / 1e6})
		}
	}
	return found
}

// Set reports a state, also if it is the same as before, as for a changed attribute.
func (s *StandIn) Set(id, state string) { s.SetAt(id, state, time.Now()) }

// SetAt is Set by a clock that shows another time.
func (s *StandIn) SetAt(id, state string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.states[id]
	if s.past != nil {
		s.past = append(s.past, record{id, state, now})
	}
	s.states[id] = object{
		"entity_id": id, "state": state, "last_changed": now, "last_updated": now, "last_reported": now,
		"attributes": object{"state_class": "measurement", "icon": "mdi:gauge", "attribution": "Data provided by a stand-in for Home Assistant"},
		"context":    object{"id": "01JGK5V7Q3W8X9Y0Z1A2B3C4D5", "parent_id": nil, "user_id": nil},
	}
	for conn, subscription := range s.conns {
		if subscription != 0 {
			_ = wsjson.Write(context.Background(), conn, object{"id": subscription, "type": "event", "event": object{
				"event_type": "state_changed", "data": object{"entity_id": id, "old_state": before, "new_state": s.states[id]},
			}})
		}
	}
}

func (s *StandIn) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	if s.down || r.URL.Path != "/api/websocket" {
		s.mu.Unlock()
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		s.mu.Unlock()
		return
	}
	s.conns[conn] = 0
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
		_ = conn.CloseNow()
	}()

	ctx := context.Background()
	var auth object
	if wsjson.Write(ctx, conn, object{"type": "auth_required"}) != nil || wsjson.Read(ctx, conn, &auth) != nil {
		return
	}
	if s.Logins.Add(1); auth["type"] != "auth" || auth["access_token"] != Token || auth["id"] != nil {
		_ = wsjson.Write(ctx, conn, object{"type": "auth_invalid", "message": "Invalid access token or password"})
		return
	}
	err = wsjson.Write(ctx, conn, object{"type": "auth_ok", "ha_version": "2026.12.4"})
	for lastID := 0; err == nil; {
		var c command
		if err = wsjson.Read(ctx, conn, &c); err == nil {
			err = s.answer(ctx, conn, c, c.ID > lastID)
			lastID = max(lastID, c.ID)
		}
	}
}

func (s *StandIn) answer(ctx context.Context, conn *websocket.Conn, c command, rising bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := object{"id": c.ID, "type": "result", "success": true}
	switch {
	case !rising:
		answer["success"], answer["error"] = false, object{"code": "id_reuse", "message": "Identifier values have to increase."}
	case c.Type == "ping":
		answer = object{"id": c.ID, "type": "pong"}
	case c.Type == "subscribe_events":
		s.conns[conn] = c.ID
	case c.Type == "history/history_during_period" && s.past != nil:
		if s.Stalls.Load() {
			return nil
		} else if s.Cuts.Add(-1) >= 0 {
			return net.ErrClosed
		}
		answer["result"] = s.history(c)
	case c.Type == "get_states":
		answer["result"] = slices.AppendSeq([]object{}, maps.Values(s.states))
	default:
		answer["success"], answer["error"] = false, object{"code": "unknown_command", "message": "Unknown command."}
	}
	return wsjson.Write(ctx, conn, answer)
}
