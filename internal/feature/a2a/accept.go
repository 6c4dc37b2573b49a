package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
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

// An arrival is a peer's message that is well formed.
type arrival struct {
	*wire.Message
	taskID string
	words  string
	files  []*wire.Part
}

func (h handler) check(request *wire.SendMessageRequest) (a arrival, err error) {
	m := request.Message
	if m == nil || m.ID == "" || m.Role != wire.MessageRoleUser {
		return a, invalid("a message with a messageId and the role ROLE_USER is required")
	}
	for _, id := range []string{m.ID, m.ContextID, string(m.TaskID)} {
		if len(id) > maxID || id != text.Clean(id) {
			return a, invalid("an id may be at most %d bytes of text", maxID)
		}
	}
	// A new task's id follows from its message, so that a repeat finds it.
	a = arrival{Message: m, taskID: cmp.Or(string(m.TaskID), uuid.NewSHA1(uuid.NameSpaceURL, []byte(h.caller.ID+" "+m.ID)).String())}
	a.words, a.files = splitParts(m.Parts, "\n")
	switch {
	case request.Config != nil && request.Config.PushConfig != nil:
		return a, wire.ErrPushNotificationNotSupported
	case strings.TrimSpace(a.words) == "" && len(a.files) == 0:
		return a, invalid("the message is empty")
	case len(a.words) > chat.MaxText:
		return a, invalid("the text is larger than %d KiB; send it as a file", chat.MaxText>>10)
	}
	if err := checkFiles(a.files); err != nil {
		return a, invalid("%v", err)
	}
	return a, nil
}

// accept stores a message with its task and its place in the inbox. One that came before only finds its task again.
func (h handler) accept(ctx context.Context, a arrival) (*task, error) {
	var files []chat.File
	inUse := false
	if len(a.files) > 0 {
		// Files are written ahead of the transaction, into a folder of this request's own.
		t, fresh, err := h.admit(h.db.Read(ctx), a)
		if err != nil {
			return nil, err
		}
		if !fresh {
			return t, h.hold(t)
		}
		user, err := h.Gateway.Directory.User(ctx, t.UserID)
		if err != nil {
			return nil, err
		}
		folder := path.Join(t.folder(), uuid.NewString()[:8])
		defer func() {
			if !inUse {
				_ = h.removeFiles(t.UserID, folder) // the refusal matters more
			}
		}()
		if files, err = h.saveFiles(user, t.UserID, folder, a.files); err != nil {
			return nil, err
		}
	}
	var t *task
	var fresh bool
	err := h.db.Write(ctx, func(tx *store.Tx) (err error) {
		if err := cmp.Or(lockPeer(tx, h.caller), tx.Lock(taskLock(a.taskID))); err != nil {
			return err
		}
		t, fresh, err = h.admit(tx, a)
		if err == nil && fresh {
			err = h.enqueue(tx, t, a, files)
		}
		inUse = err == nil && fresh // a commit that reports a failure may still have happened
		return err
	})
	if err == nil && !fresh { // a new message is charged as it comes; a repeat brings the whole task for nothing
		err = h.hold(t)
	}
	return t, err
}

// admit finds or makes the task for a message, and reports whether the message is new to it.
func (h handler) admit(r store.Reader, a arrival) (t *task, fresh bool, err error) {
	from := h.caller
	if _, err := peerOfUser(r, from.UserID); errors.Is(err, store.ErrNotFound) { // untrusted while its request was on the way
		return nil, false, wire.ErrUnauthorized
	} else if err != nil {
		return nil, false, err
	}
	t, err = ownedTask(r, from, wire.TaskID(a.taskID))
	switch {
	case errors.Is(err, wire.ErrTaskNotFound) && a.TaskID == "":
		t = &task{ID: a.taskID, Direction: inbound, PeerID: from.ID, UserID: from.UserID, ContextID: cmp.Or(a.ContextID, wire.NewContextID())}
		t.Served = &wire.Task{ID: wire.TaskID(t.ID), ContextID: t.ContextID}
	case err != nil:
		return nil, false, err
	case a.ContextID != "" && a.ContextID != t.ContextID:
		return nil, false, invalid("the task belongs to another context")
	case slices.ContainsFunc(t.Served.History, func(earlier *wire.Message) bool { return earlier.ID == a.ID }):
		return t, false, nil
	case t.State != inputRequired:
		return nil, false, refused("the task is %s, and takes no message; start a new one with the same contextId", t.State)
	case len(t.Served.History) >= 2*maxRounds-1: // a question lies between each two messages
		return nil, false, refused("a task takes at most %d messages", maxRounds)
	}
	busy, err := store.One(r, store.Column[int], `SELECT COUNT(*) FROM a2a_tasks WHERE user_id = $1 AND state = $2`, from.UserID, running)
	if err == nil && busy >= maxRunning {
		err = wire.NewError(wire.ErrServerError, fmt.Sprintf("%d of your tasks are running already; wait for one to end", maxRunning))
	}
	return t, true, err
}

// enqueue puts a message into the inbox and into its task's history.
func (h handler) enqueue(tx *store.Tx, t *task, a arrival, files []chat.File) error {
	fresh, err := h.Gateway.Submit(tx, t.UserID, chat.Message{
		ID: t.ID + ":" + a.ID, From: chat.Address{Channel: channelName, Chat: t.ID}, Sender: chat.Sender{Name: h.caller.Alias},
		Conversation: t.conversation(), Purpose: purpose, Text: a.words, Files: files,
	})
	if err != nil {
		return err
	}
	if !fresh {
		return invalid("this messageId was used before, for a task that is no longer kept")
	}
	served := t.Served
	if question := served.Status.Message; question != nil {
		served.History = append(served.History, question)
	}
	served.History = append(served.History, &wire.Message{
		ID: a.ID, Role: wire.MessageRoleUser, TaskID: served.ID, ContextID: t.ContextID, Parts: textParts(a.words),
	})
	served.Artifacts = slices.DeleteFunc(served.Artifacts, func(artifact *wire.Artifact) bool { return artifact.ID == answerID })
	return h.setState(tx, t, wire.TaskStateWorking, "")
}
