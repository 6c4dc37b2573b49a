package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/store"
)

const (
	// maxFiles is how many files one message may bring.
	maxFiles = 20
	// sniffSize is as much as http.DetectContentType reads.
	sniffSize = 512
)

// messageID is the gateway's id for a message of the socket's chat, and clientID the way back.
func (s *socket) messageID(clientID string) string { return s.chat + "/" + clientID }
func (s *socket) clientID(messageID string) string { return strings.TrimPrefix(messageID, s.chat+"/") }

// read carries out the client's requests until the connection ends.
func (s *socket) read(conn Conn) error {
	s.conn = conn
	conn.SetReadLimit(-1) // the library's limit would drop the connection, and nextFrame keeps it
	defer s.hub.leave(s)
	// The original client loses frames that follow "connected" at once, so only a follower joins before it speaks.
	if s.follows {
		s.hub.join(s)
		s.hub.inbox.Resume(s.chat)
		s.server.Gateway.Recap(s.address())
	}
	for {
		data, err := s.nextFrame()
		if err != nil {
			return err
		}
		if err := s.obey(data); err != nil {
			return err
		}
	}
}

// nextFrame cuts a frame off just past protocol.MaxRequest.
func (s *socket) nextFrame() ([]byte, error) {
	_, frame, err := s.conn.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(frame, protocol.MaxRequest+1))
	if err == nil && len(data) > protocol.MaxRequest {
		_, err = io.Copy(io.Discard, frame)
	}
	return data, cmp.Or(err, context.Cause(s.conn.Life))
}

func (s *socket) obey(data []byte) error {
	var request protocol.Request
	switch {
	case len(data) > protocol.MaxRequest:
		s.refuse("", string(chat.Refused), chat.ErrTooLarge.Error())
	case json.Unmarshal(data, &request) != nil || !ValidID(request.ID):
		s.refuse("", "INVALID_JSON", "A frame must be a JSON object with an action, and an id of at most 64 letters and digits.")
	case request.Action == "stop":
		return s.server.Gateway.StopUser(s.conn.Life, s.caller.ID)
	case request.Action == "message":
		s.submit(request)
	default:
		s.refuse(request.ID, "UNKNOWN_ACTION", `The action must be "message" or "stop".`)
	}
	return nil
}

func (s *socket) refuse(id, code, message string) {
	s.send(protocol.Frame{Type: protocol.Error, ID: id, Code: code, Message: message})
}

// submit hands a message to the gateway.
func (s *socket) submit(request protocol.Request) {
	files, err := s.attachments(request.Files)
	if err != nil {
		s.refuse(request.ID, string(chat.Refused), err.Error())
		return
	}
	m := chat.Message{ID: s.messageID(cmp.Or(request.ID, rand.Text())), From: s.address(), Sender: s.sender(), Text: request.Content, Files: files}
	s.await(m.ID)
	if !s.spoken { // after await, so that a reply which waits for this very message is its answer
		s.spoken = true
		s.hub.join(s)
		s.hub.inbox.Resume(s.chat)
		s.makeCurrent()
	}
	_ = s.hub.inbox.Accept(s.conn.Life, m) // if it fails, the client has been told
}

// attachments finds files in the caller's own workspace.
func (s *socket) attachments(paths []string) (files []chat.File, err error) {
	if len(paths) > maxFiles {
		return nil, fmt.Errorf("one message takes at most %d files", maxFiles)
	}
	for _, name := range paths {
		file, info, err := s.server.Gateway.Spaces.Open(s.caller.ID, name)
		if err != nil {
			return nil, err
		}
		head, _ := io.ReadAll(io.LimitReader(file, sniffSize)) // a file that cannot be read is no picture
		_ = file.Close()
		files = append(files, chat.File{Name: info.Name(), MIME: http.DetectContentType(head), Size: info.Size(), Space: s.caller.ID, Path: name})
	}
	return files, nil
}

func (s *socket) address() chat.Address { return chat.Address{Channel: s.hub.name, Chat: s.chat} }

// sender is the console for the owner's own terminal. Any other device stays itself, so that unpairing it stops what it began.
func (s *socket) sender() chat.Sender {
	if s.hub == s.server.Console {
		console, err := s.server.directory.Device(s.conn.Life, ConsoleChannel, ConsoleChat)
		if err == nil && console.ID == s.caller.Token.DeviceID {
			return chat.Sender{Source: ConsoleChat}
		}
	}
	return chat.Sender{UserID: s.caller.ID, DeviceID: s.caller.Token.DeviceID}
}

// await notes that the client waits for the end of a message, unless it said so when it connected.
func (s *socket) await(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.repeats[id] {
		s.waiting[id] = true
	}
	delete(s.repeats, id)
}

// makeCurrent makes the session the one that the user's next client continues, which may start as soon as this one has
// its answer. If that fails, the last one stays current.
func (s *socket) makeCurrent() {
	if s.hub != s.server.Sessions {
		return
	}
	_ = s.server.db.WriteUnsynced(s.conn.Life, func(tx *store.Tx) error { // the message's sync follows
		return tx.Exec(`INSERT INTO sessions (user_id, id, used_at) VALUES ($1, $2, $3)
			ON CONFLICT (user_id, id) DO UPDATE SET used_at = $3`, s.caller.ID, s.session, store.Now())
	})
}
