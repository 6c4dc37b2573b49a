package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/coder/websocket"
	"github.com/google/uuid"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/protocol"
	"claw/internal/store"
)

// maxBacklog is how many frames may wait for a client that does not read.
const maxBacklog = 50_000

// A socket is one client's connection to one chat.
type socket struct {
	server  *Server
	hub     *Hub
	conn    Conn // set before the socket joins its hub
	caller  Caller
	session string
	chat    string
	// follows says that the client wants all that happens in the chat, not only the answers to its own messages.
	follows bool
	// once says that the client leaves as soon as it has its answer.
	once bool
	// spoken says that it has sent a message. Only the reader uses it.
	spoken bool

	mu      sync.Mutex
	waiting map[string]bool // the ids of its messages that have not ended
	// repeats are those that the client said it would send again. They may have ended before they come.
	repeats map[string]bool
	typed   map[string]*chat.Typewriter // what it has been given of each answer, by the message's id
	backlog []outgoing
	queued  clock.Bell
}

// An outgoing is a step for the writer: a frame, or what follows the frames of a reply.
type outgoing struct {
	frame   *protocol.Frame
	receipt chan<- struct{} // to close once the client has read all before it
	hangUp  bool            // in place of waiting for that
}

func (s *Server) chatSocket(w http.ResponseWriter, r *http.Request, caller Caller) error {
	query := r.URL.Query()
	session, err := s.pickSession(r.Context(), caller, query)
	if err != nil {
		return err
	}
	hub, chatID := s.chatOf(caller, session)
	sock := &socket{
		server: s, hub: hub, caller: caller, session: session, chat: chatID, follows: query.Has("follow"), once: query.Has("once"),
		waiting: map[string]bool{}, repeats: map[string]bool{}, typed: map[string]*chat.Typewriter{}, queued: clock.NewBell(),
	}
	for _, clientID := range query["awaiting"] {
		id := sock.messageID(clientID)
		sock.waiting[id], sock.repeats[id] = true, true
	}
	sock.send(protocol.Frame{Type: protocol.Connected, SessionID: session, Mode: caller.Model})
	<-hub.running
	return s.Upgrade(w, r, caller, sock.read, sock.write)
}

// pickSession returns the session that the client names, a new one, or the one last used.
func (s *Server) pickSession(ctx context.Context, caller Caller, query url.Values) (string, error) {
	named := query.Get("session_id")
	switch {
	case query.Has("console") && caller.Rank == chat.Owner:
		return ConsoleChat, nil
	case !ValidID(named):
		return "", Problem(http.StatusBadRequest, "INVALID_SESSION", "A session id is up to 64 letters, digits, dots, dashes and underscores.")
	case named != "":
		return named, nil
	case query.Get("new_session") == "1":
		return uuid.NewString(), nil
	}
	return CurrentSession(s.db.Read(ctx), caller.ID)
}

// CurrentSession is the session that a user last wrote to.
func CurrentSession(r store.Reader, userID string) (string, error) {
	id, err := store.One(r, store.Column[string], `SELECT id FROM sessions WHERE user_id = $1 ORDER BY used_at DESC LIMIT 1`, userID)
	if errors.Is(err, store.ErrNotFound) { // the same for clients that start together
		return uuid.NewSHA1(uuid.NameSpaceURL, []byte(userID)).String(), nil
	}
	return id, err
}

// asked reports whether a reply ends one of the client's own messages.
func (s *socket) asked(reply chat.Reply) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(reply.Answers, func(id string) bool { return s.waiting[id] })
}

// watch passes on a turn's progress.
func (s *socket) watch(e chat.Event) {
	s.mu.Lock()
	frames := s.progressFrames(e)
	s.mu.Unlock()
	s.send(frames...)
}

// deliver queues a reply, and returns a function that waits to learn whether the client read it.
func (s *socket) deliver(ctx context.Context, reply chat.Reply) (wasRead func() bool) {
	asked := s.asked(reply)
	isAnswer := asked || (s.follows && len(reply.Answers) > 0)
	switch {
	case reply.Failure == chat.Answered && !asked: // it tells only the client that repeated itself
	case isAnswer:
		s.send(s.answerFrames(ctx, reply)...)
	case !reply.Empty():
		s.send(noticeFrame(reply))
	}
	receipt, hangUp := make(chan struct{}), reply.Hangup && asked
	s.queue(outgoing{receipt: receipt, hangUp: hangUp})
	return func() bool {
		select {
		case <-receipt:
			return true
		case <-s.conn.Life.Done():
			// A client that has its answer may leave without a pong. It has not read a notice that came after that.
			leftInGoodOrder := websocket.CloseStatus(context.Cause(s.conn.Life)) == websocket.StatusNormalClosure
			return hangUp || (isAnswer && leftInGoodOrder)
		case <-ctx.Done():
			return false
		}
	}
}

func (s *socket) send(frames ...protocol.Frame) {
	for _, frame := range frames {
		s.queue(outgoing{frame: &frame})
	}
}

// queue never blocks.
func (s *socket) queue(out outgoing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog = append(s.backlog, out)
	if len(s.backlog) > maxBacklog {
		s.backlog = nil
		s.conn.End(ErrSlow)
	}
	s.queued.Ring()
}

func (s *socket) write(conn Conn) error {
	for s.queued.Wait(conn.Life) {
		s.mu.Lock()
		backlog := s.backlog
		s.backlog = nil
		s.mu.Unlock()
		for _, out := range backlog {
			if err := out.write(conn); err != nil {
				return err
			}
		}
	}
	return nil
}

func (out outgoing) write(conn Conn) error {
	switch {
	case out.hangUp:
		return errHungUp
	case out.receipt != nil:
		go confirm(conn, out.receipt)
		return nil
	}
	encoded, err := json.Marshal(out.frame)
	if err != nil {
		return err
	}
	return conn.Send(encoded)
}

// confirm closes receipt once the client has read all that was written before: its pong comes after that.
func confirm(conn Conn, receipt chan<- struct{}) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if conn.Ping(ctx) == nil {
		close(receipt)
	} else if ctx.Err() != nil {
		conn.End(ErrSlow)
	}
}
