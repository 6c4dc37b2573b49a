package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/google/uuid"

	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/store"
)

const (
	// maxFrame leaves room for chat.MaxText with every byte escaped.
	maxFrame = 6*chat.MaxText + 1024
	// maxFiles is how many files one message may bring.
	maxFiles = 20
	// maxBacklog is how many frames may wait for a client that does not read.
	maxBacklog = 50_000
	// patience is how long a client may take to read a frame.
	patience = 15 * time.Second
)

var (
	errSignedOut = errors.New("signed out")
	errSlow      = errors.New("the client does not read")
	errHungUp    = errors.New("goodbye")
)

// A socket is one client's connection to one chat.
type socket struct {
	hub     *Hub
	conn    *websocket.Conn
	caller  Caller
	session string
	chat    string
	// follows says that the client wants all that happens in the chat, not only the answers to its own messages.
	follows bool
	ctx     context.Context
	end     context.CancelCauseFunc

	mu      sync.Mutex
	waiting map[string]bool // the ids of its messages that have not ended
	// repeats are those that the client said it would send again. They may have ended before they come.
	repeats map[string]bool
	typed   map[string]*chat.Typewriter
	backlog []outgoing
	more    chan struct{}
}

// An outgoing is a frame to write or, if read is set, the question whether the client has read all before it.
type outgoing struct {
	frame protocol.Frame
	read  chan<- struct{}
	last  bool
}

// SessionChat is the id, on the channel "api", of a user's session.
func SessionChat(userID, sessionID string) string { return userID + "/" + sessionID }

// ValidID reports whether a client may choose this name for a session or a message.
func ValidID(id string) bool {
	return len(id) <= 64 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.") == ""
}

// Accept upgrades a request to a WebSocket. It returns nil, having answered, if that fails or the request is from another site's page.
func (s *Server) Accept(w http.ResponseWriter, r *http.Request) *websocket.Conn {
	options := &websocket.AcceptOptions{Subprotocols: []string{bearerProtocol(r)}}
	if origin := s.publicOrigin(); origin != "" {
		options.OriginPatterns = []string{origin}
	}
	conn, _ := websocket.Accept(w, r, options)
	return conn
}

func (s *Server) chatSocket(w http.ResponseWriter, r *http.Request, caller Caller) (err error) {
	query := r.URL.Query()
	k := &socket{
		hub: s.Sessions, caller: caller, follows: query.Has("follow"),
		waiting: map[string]bool{}, repeats: map[string]bool{}, typed: map[string]*chat.Typewriter{}, more: make(chan struct{}, 1),
	}
	if (query.Has("console") || query.Get("session_id") == ConsoleChat) && caller.Rank == chat.Owner {
		k.hub, k.session, k.chat = s.Console, ConsoleChat, ConsoleChat
	} else {
		if k.session, err = s.pickSession(r, caller.ID); err != nil {
			return err
		}
		k.chat = SessionChat(caller.ID, k.session)
	}
	for _, id := range query["awaiting"] {
		k.waiting[k.chat+"/"+id], k.repeats[k.chat+"/"+id] = true, true
	}
	if k.conn = s.Accept(w, r); k.conn == nil {
		return nil
	}
	defer k.conn.CloseNow() //nolint:errcheck // it may be closed already
	k.conn.SetReadLimit(-1)
	<-k.hub.running
	k.ctx, k.end = context.WithCancelCause(k.hub.life)
	defer s.OnSignOut(caller, func() { k.end(errSignedOut) })()

	k.queue(outgoing{frame: protocol.Frame{Type: protocol.Connected, SessionID: k.session, Mode: caller.Model}})
	go func() { k.end(k.read()) }()
	k.end(k.write())
	switch cause := context.Cause(k.ctx); {
	case errors.Is(cause, errHungUp):
		_ = k.conn.Close(websocket.StatusNormalClosure, cause.Error())
	case errors.Is(cause, errSignedOut), errors.Is(cause, errSlow):
		_ = k.conn.Close(websocket.StatusPolicyViolation, cause.Error())
	}
	return nil
}

// pickSession returns the session that the client names, a new one, or the one last used.
func (s *Server) pickSession(r *http.Request, userID string) (string, error) {
	query := r.URL.Query()
	if id := query.Get("session_id"); !ValidID(id) {
		return "", Problem(http.StatusBadRequest, "INVALID_SESSION", "A session id is up to 64 letters, digits, dots, dashes and underscores.")
	} else if id != "" {
		return id, nil
	} else if query.Get("new_session") == "1" {
		return uuid.NewString(), nil
	}
	return CurrentSession(s.db.Read(r.Context()), userID)
}

// CurrentSession is the session that a user last wrote to.
func CurrentSession(r store.Reader, userID string) (string, error) {
	id, err := store.One(r, store.Column[string], `SELECT id FROM sessions WHERE user_id = $1 ORDER BY used_at DESC LIMIT 1`, userID)
	if errors.Is(err, store.ErrNotFound) { // the same for clients that start together
		return uuid.NewSHA1(uuid.NameSpaceURL, []byte(userID)).String(), nil
	}
	return id, err
}

func (k *socket) read() error {
	// The original client loses frames that follow "connected" at once, so only a follower joins before it speaks.
	join := sync.OnceValue(func() func() { return k.hub.join(k) })
	defer func() { join()() }()
	if k.follows {
		join()
		k.hub.inbox.Resume(k.chat)
		k.hub.server.Gateway.Recap(chat.Address{Channel: k.hub.name, Chat: k.chat})
	}
	for first := true; ; first = false {
		_, frame, err := k.conn.Reader(context.Background())
		if err != nil {
			return err
		}
		data, err := io.ReadAll(io.LimitReader(frame, maxFrame+1))
		if err := cmp.Or(err, context.Cause(k.ctx)); err != nil {
			return err
		}
		var request protocol.Request
		switch err := json.Unmarshal(data, &request); {
		case len(data) > maxFrame:
			k.refuse("", string(chat.Refused), chat.ErrTooLarge.Error())
			if _, err := io.Copy(io.Discard, frame); err != nil {
				return err
			}
		case err != nil || !ValidID(request.ID):
			k.refuse("", "INVALID_JSON", "A frame must be a JSON object with an action, and an id of at most 64 letters and digits.")
		case request.Action == "stop":
			if err := k.hub.server.Gateway.StopUser(k.ctx, k.caller.ID); err != nil {
				return err
			}
		case request.Action == "message":
			files, err := k.attachments(request.Files)
			if err != nil {
				k.refuse(request.ID, string(chat.Refused), err.Error())
				break
			}
			m := k.expect(request, files)
			join()
			if first { // after expect, so that a reply which waits for this very message is its answer
				k.hub.inbox.Resume(k.chat)
			}
			_ = k.hub.inbox.Accept(k.ctx, m) // if it fails, the client has been told
			if first && k.hub == k.hub.server.Sessions {
				k.noteUse()
			}
		default:
			k.refuse(request.ID, "UNKNOWN_ACTION", `The action must be "message" or "stop".`)
		}
	}
}

func (k *socket) refuse(id, code, message string) {
	k.queue(outgoing{frame: protocol.Frame{Type: protocol.Error, ID: id, Code: code, Message: message}})
}

// attachments finds files in the caller's own workspace.
func (k *socket) attachments(paths []string) (files []chat.File, err error) {
	if len(paths) > maxFiles {
		return nil, fmt.Errorf("one message takes at most %d files", maxFiles)
	}
	for _, name := range paths {
		file, info, err := k.hub.server.Gateway.Spaces.Open(k.caller.ID, name)
		if err != nil {
			return nil, err
		}
		head, _ := io.ReadAll(io.LimitReader(file, 512)) // enough to tell a picture
		_ = file.Close()
		files = append(files, chat.File{Name: info.Name(), MIME: http.DetectContentType(head), Size: info.Size(), Space: k.caller.ID, Path: name})
	}
	return files, nil
}

func (k *socket) expect(request protocol.Request, files []chat.File) chat.Message {
	m := chat.Message{
		ID: k.chat + "/" + cmp.Or(request.ID, rand.Text()), From: chat.Address{Chat: k.chat}, Text: request.Content, Files: files,
		Sender: chat.Sender{UserID: k.caller.ID, DeviceID: k.caller.Token.DeviceID},
	}
	if s := k.hub.server; k.hub == s.Console { // any other device stays itself, so that unpairing it stops what it began
		if console, err := s.directory.Device(k.ctx, ConsoleChannel, ConsoleChat); err == nil && console.ID == m.Sender.DeviceID {
			m.Sender = chat.Sender{Source: ConsoleChat}
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.repeats[m.ID] {
		k.waiting[m.ID] = true
	}
	delete(k.repeats, m.ID)
	return m
}

// noteUse makes the session the user's current one. If that fails, the last one stays current.
func (k *socket) noteUse() {
	_, _ = k.hub.server.db.Exec(context.Background(), `INSERT INTO sessions (user_id, id, used_at) VALUES ($1, $2, $3)
		ON CONFLICT (user_id, id) DO UPDATE SET used_at = $3`, k.caller.ID, k.session, store.Now())
}

// queue never blocks.
func (k *socket) queue(out ...outgoing) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.backlog = append(k.backlog, out...); len(k.backlog) > maxBacklog {
		k.backlog = nil
		k.end(errSlow)
	}
	select {
	case k.more <- struct{}{}:
	default:
	}
}

func (k *socket) write() error {
	for {
		select {
		case <-k.ctx.Done():
			return nil
		case <-k.more:
		}
		k.mu.Lock()
		backlog := k.backlog
		k.backlog = nil
		k.mu.Unlock()
		for _, out := range backlog {
			if err := k.writeOne(out); err != nil {
				return err
			}
		}
	}
}

func (k *socket) writeOne(out outgoing) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	switch {
	case out.last:
		return errHungUp
	case out.read == nil:
		return wsjson.Write(ctx, k.conn, out.frame)
	}
	go k.confirm(out.read)
	return nil
}

// confirm closes read once the client has read all that was written before: its pong comes after that.
func (k *socket) confirm(read chan<- struct{}) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if k.conn.Ping(ctx) == nil {
		close(read)
	} else if ctx.Err() != nil {
		k.end(errSlow)
	}
}

func (k *socket) asked(reply chat.Reply) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.ContainsFunc(reply.Answers, func(id string) bool { return k.waiting[id] })
}
