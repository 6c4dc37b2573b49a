package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/uuid"

	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	maxRunning = 200 // inbound tasks of one peer
	maxRounds  = 20  // messages to one task
	maxID      = 200 // bytes in an id that a peer chooses
)

func invalid(format string, args ...any) error {
	return wire.NewError(wire.ErrInvalidParams, fmt.Sprintf(format, args...))
}

func refused(format string, args ...any) error {
	return wire.NewError(wire.ErrUnsupportedOperation, fmt.Sprintf(format, args...))
}

// accept stores a peer's message with its task and its place in the inbox. A message that
// came before only finds its task again. The caller closes the watcher, which has missed nothing.
func (h handler) accept(ctx context.Context, request *wire.SendMessageRequest) (t *task, w *watcher, err error) {
	f, from, m := h.Feature, h.caller, request.Message
	words, files, err := checkMessage(request)
	if err != nil {
		return nil, nil, err
	}
	key := uuid.NewSHA1(uuid.NameSpaceURL, []byte(from.ID+" "+m.ID)).String()
	id := cmp.Or(string(m.TaskID), key)
	message := chat.Message{
		ID: id + ":" + m.ID, From: chat.Address{Channel: channelName, Chat: id}, Sender: chat.Sender{Name: from.Alias},
		Text: words, Purpose: purpose,
	}
	if len(files) > 0 {
		// Files are written first and outside the transaction, but not for a message that will be refused or has come before.
		t, fresh, err := admit(f.db.Read(ctx), from, id, m)
		if err == nil && fresh {
			message.Files, err = f.saveFiles(from.UserID, t.folder()+"/"+key[:8], files)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	w = f.watch(id)
	var fresh bool
	err = f.db.Write(ctx, func(tx *store.Tx) (err error) {
		if err := cmp.Or(tx.Lock("a2a peer "+from.ID), tx.Lock("a2a task "+id)); err != nil {
			return err
		}
		if t, fresh, err = admit(tx, from, id, m); err != nil || !fresh {
			return err
		}
		message.Conversation = t.conversation()
		if fresh, err = f.Gateway.Submit(tx, from.UserID, message); err != nil {
			return err
		} else if !fresh {
			return invalid("this messageId was used before, for a task that is no longer kept")
		}
		if question := t.Served.Status.Message; question != nil {
			t.Served.History = append(t.Served.History, question)
		}
		t.Served.History = append(t.Served.History, &wire.Message{
			ID: m.ID, Role: wire.MessageRoleUser, TaskID: t.Served.ID, ContextID: t.ContextID, Parts: textParts(words),
		})
		t.Served.Artifacts = slices.DeleteFunc(t.Served.Artifacts, func(a *wire.Artifact) bool { return a.ID == answerID })
		return f.move(tx, t, wire.TaskStateWorking, "")
	})
	if err == nil && !fresh { // a new message is charged as it comes; a repeat brings the whole task for nothing
		err = h.hold(t)
	}
	if err != nil {
		w.close()
	}
	return t, w, err
}

func checkMessage(request *wire.SendMessageRequest) (words string, files []*wire.Part, err error) {
	m := request.Message
	if m == nil || m.ID == "" || m.Role != wire.MessageRoleUser {
		return "", nil, invalid("a message with a messageId and the role ROLE_USER is required")
	}
	for _, id := range []string{m.ID, m.ContextID, string(m.TaskID)} {
		if len(id) > maxID || id != text.Clean(id) {
			return "", nil, invalid("an id may be at most %d bytes of text", maxID)
		}
	}
	words, files = read(m.Parts, "\n")
	switch {
	case request.Config != nil && request.Config.PushConfig != nil:
		err = wire.ErrPushNotificationNotSupported
	case strings.TrimSpace(words) == "" && len(files) == 0:
		err = invalid("the message is empty")
	case len(words) > chat.MaxText:
		err = invalid("the text is larger than %d KiB; send it as a file", chat.MaxText>>10)
	case checkFiles(files) != nil:
		err = invalid("%v", checkFiles(files))
	}
	return words, files, err
}

// admit finds or makes the task for a message, and reports whether the message is new to it.
func admit(r store.Reader, from peer, id string, m *wire.Message) (t *task, fresh bool, err error) {
	if _, err := peerOfUser(r, from.UserID); err != nil { // untrusted while its request was on the way
		return nil, false, wire.ErrUnauthorized
	}
	t, err = owned(r, from, wire.TaskID(id))
	switch {
	case errors.Is(err, wire.ErrTaskNotFound) && m.TaskID == "":
		t = &task{ID: id, Direction: inbound, PeerID: from.ID, UserID: from.UserID, ContextID: cmp.Or(m.ContextID, wire.NewContextID())}
		t.Served = &wire.Task{ID: wire.TaskID(id), ContextID: t.ContextID}
	case err != nil:
		return nil, false, err
	case m.ContextID != "" && m.ContextID != t.ContextID:
		return nil, false, invalid("the task belongs to another context")
	case slices.ContainsFunc(t.Served.History, func(earlier *wire.Message) bool { return earlier.ID == m.ID }):
		return t, false, nil
	case t.State != inputRequired:
		return nil, false, refused("the task is %s, and takes no message; start a new one with the same contextId", t.State)
	case len(t.Served.History) >= 2*maxRounds-1:
		return nil, false, refused("a task takes at most %d messages", maxRounds)
	}
	busy, err := store.One(r, store.Column[int], `SELECT COUNT(*) FROM a2a_tasks WHERE user_id = $1 AND state = $2`, from.UserID, running)
	if err == nil && busy >= maxRunning {
		err = wire.NewError(wire.ErrServerError, fmt.Sprintf("%d of your tasks are running already; wait for one to end", maxRunning))
	}
	return t, true, err
}

// owned returns a task that a peer has submitted. Any other is not found.
func owned(r store.Reader, by peer, id wire.TaskID) (*task, error) {
	t, err := loadTask(r, string(id))
	if errors.Is(err, store.ErrNotFound) || err == nil && (t.Direction != inbound || t.PeerID != by.ID) {
		return nil, wire.ErrTaskNotFound
	}
	return t, err
}
