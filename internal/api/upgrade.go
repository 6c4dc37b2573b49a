package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"claw/internal/access"
	"claw/internal/store"
)

const (
	// maxSockets is how many WebSockets, of all kinds together, one user may have open at one gateway.
	maxSockets = 1000
	// patience is how long a client may take to read a frame.
	patience = 15 * time.Second
)

// Causes of a connection's end that its client is told.
var (
	ErrSlow      = errors.New("the client does not keep up")
	errSignedOut = errors.New("signed out")
	errHungUp    = errors.New("goodbye")
)

// A Conn is a signed-in client's WebSocket.
type Conn struct {
	*websocket.Conn
	// Life lasts until End is called, the client's device is removed, or the gateway stops.
	Life context.Context
	End  context.CancelCauseFunc
}

// Send writes one frame of JSON.
func (c Conn) Send(frame []byte) error {
	// Not Life: a write that is cancelled drops the connection without a word.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return c.Write(ctx, websocket.MessageText, frame)
}

// Upgrade turns a request into a WebSocket, and runs read and write on it side by side. The first to return ends
// its Life, upon which write must return. A request from another site's page is refused.
func (s *Server) Upgrade(w http.ResponseWriter, r *http.Request, caller Caller, read, write func(Conn) error) error {
	defer s.countSockets(caller.ID, -1)
	if s.countSockets(caller.ID, +1) > maxSockets {
		return Problem(http.StatusTooManyRequests, "TOO_MANY_SOCKETS", fmt.Sprintf("You have %d connections open, which is the limit. Close some first.", maxSockets))
	}
	options := &websocket.AcceptOptions{Subprotocols: []string{bearerProtocol(r)}}
	if origin := s.publicOrigin(); origin != "" {
		options.OriginPatterns = []string{origin}
	}
	accepted, err := websocket.Accept(w, r, options)
	if err != nil {
		return nil // Accept has answered
	}
	defer accepted.CloseNow() //nolint:errcheck // it may be closed already

	conn := Conn{Conn: accepted}
	conn.Life, conn.End = context.WithCancelCause(r.Context())
	defer s.onUnpair(caller.Token.DeviceID, func() { conn.End(errSignedOut) })()
	go func() { conn.End(read(conn)) }()
	conn.End(write(conn))

	switch cause := context.Cause(conn.Life); {
	case errors.Is(cause, errHungUp):
		_ = conn.Close(websocket.StatusNormalClosure, cause.Error())
	case errors.Is(cause, errSignedOut), errors.Is(cause, ErrSlow):
		_ = conn.Close(websocket.StatusPolicyViolation, cause.Error())
	}
	return nil
}

// onUnpair calls end, which must not block, if a device is removed before cancel is called, or is gone already.
func (s *Server) onUnpair(deviceID string, end func()) (cancel func()) {
	check := func() {
		if deviceID == "" {
			return
		}
		_, err := store.One(s.db.Read(context.Background()), store.Column[string], `SELECT id FROM devices WHERE id = $1`, deviceID)
		if errors.Is(err, store.ErrNotFound) {
			end()
		}
	}
	cancelGap := s.db.OnGap(func() { go check() })
	cancelEvict := s.Gateway.OnEvict(func(device access.Device) {
		if device.ID == deviceID {
			end()
		}
	})
	check()
	return func() { cancelGap(); cancelEvict() }
}

// countSockets changes the number of a user's open sockets, and returns it.
func (s *Server) countSockets(userID string, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets[userID] += change
	if s.sockets[userID] == 0 {
		delete(s.sockets, userID)
	}
	return s.sockets[userID]
}
