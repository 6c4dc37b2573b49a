package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/uuid"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	// maxOutput is how much of a result is shown. A longer one is saved as a file too.
	maxOutput = chat.MaxText / 2
	// stopWait is how long /stop waits for the peer to cancel a task.
	stopWait = 5 * time.Second
)

// An order is a submit, resume or cancel that is being carried out.
type order struct {
	*Feature
	call    *action.Call
	peer    peer
	request request
}

// submit starts a task, in a context that the peer has named before or in a new one.
func (o order) submit(ctx context.Context, contextID string) (*task, error) {
	t := &task{Direction: outbound, PeerID: o.peer.ID, UserID: o.call.User.ID, ContextID: contextID}
	tr, err := o.compose(ctx, t)
	if err != nil {
		return nil, err
	}
	at := t.Updated
	if o.request.repeatable { // run again, the command comes to the same id and origin
		m := o.call.Message
		at, t.Origin = m.At, uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendln(nil, o.call.Conversation, m.ID, m.Text)).String()
	}
	var earlier *task
	if err := o.db.Write(ctx, func(tx *store.Tx) (err error) {
		earlier, err = t.insert(tx, at)
		return err
	}); err != nil {
		return nil, err
	}
	if earlier != nil {
		return o.await(ctx, earlier)
	}
	return o.track(ctx, tr)
}

// resume waits for a task again. With a message, it answers the task's question, or follows up on its result.
func (o order) resume(ctx context.Context, t *task) (*task, error) {
	switch {
	case o.request.Message == "":
		return o.await(ctx, t)
	case t.Direction == inbound:
		return nil, fmt.Errorf("that task came from %s, so only it can add to it", o.peer.Alias)
	case t.ended():
		return o.submit(ctx, t.ContextID)
	case t.State != inputRequired:
		return nil, fmt.Errorf("the task is %s and has asked nothing; resume it without a message", t.State)
	}
	tr, err := o.compose(ctx, t)
	if err == nil {
		err = o.db.Write(ctx, t.save)
	}
	if err != nil {
		return nil, err
	}
	return o.track(ctx, tr)
}

// compose gives a task the order's message. The caller stores the task before the tracker sends anything.
func (o order) compose(ctx context.Context, t *task) (*tracker, error) {
	r, err := o.remote(ctx, o.peer)
	if err != nil {
		return nil, err
	}
	if r.Idempotent { // under a context of our choosing, the task can be found before the peer has named it
		t.ContextID = cmp.Or(t.ContextID, wire.NewContextID())
	}
	parts := textParts(o.request.Message)
	if o.request.File != "" {
		file, err := o.filePart(o.call.Space, o.request.File)
		if err != nil {
			return nil, err
		}
		parts = append(parts, file)
	}
	t.Unsent = wire.NewMessageForTask(wire.MessageRoleUser, wire.TaskInfo{TaskID: t.RemoteID, ContextID: t.ContextID}, parts...)
	t.State, t.Error, t.Content, t.Updated = submitted, "", "", time.Now()
	return &tracker{remote: r, task: t, neverSent: true}, nil
}

// await returns a task once it has settled, or the wait is over.
func (o order) await(ctx context.Context, t *task) (*task, error) {
	if t.ended() {
		return t, nil
	}
	if t.Direction == inbound {
		return o.awaitInbound(ctx, t.ID)
	}
	r, err := o.remote(ctx, o.peer)
	if err != nil {
		return nil, err
	}
	return o.track(ctx, &tracker{remote: r, task: t})
}

func (o order) awaitInbound(ctx context.Context, id string) (*task, error) {
	w := o.watchers.add(id)
	defer w.close()
	t, err := loadTask(o.db.Read(ctx), id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := o.limitWait(ctx, o.request)
	defer cancel()
	t, err = o.follow(ctx, w, t, (*task).settled, func(wire.Event) {})
	if errors.As(err, new(timeoutError)) {
		t.Error, err = err.Error(), nil
	}
	return t, err
}

// track follows a task at its peer for as long as was asked, and stores where it has got to.
func (o order) track(ctx context.Context, tr *tracker) (*task, error) {
	lasting := context.WithoutCancel(ctx)
	ctx, release := o.untilCancelled(ctx, tr.task.ID)
	defer release()
	ctx, cancel := o.limitWait(ctx, o.request)
	defer cancel()
	tr.onRunning = func(t task) {
		_ = o.record(ctx, &t) // the write at the end makes up for it, or reports the cause
	}
	err := tr.run(ctx)
	if err != nil && errors.Is(context.Cause(ctx), chat.Stopped) {
		brief, cancel := context.WithTimeout(lasting, stopWait)
		defer cancel()
		if tr.cancel(brief) == nil {
			err = nil
		}
	}
	return o.conclude(lasting, tr, err)
}

// cancel ends a task in either direction. One that has ended stays as it is.
func (o order) cancel(ctx context.Context, t *task) (*task, error) {
	if t.ended() {
		return t, nil
	}
	if t.Direction == inbound {
		return o.cancelOwned(ctx, o.peer, wire.TaskID(t.ID))
	}
	r, err := o.remote(ctx, o.peer)
	if err != nil {
		return nil, err
	}
	tr := &tracker{remote: r, task: t}
	waiting, cancel := o.limitWait(ctx, o.request)
	defer cancel()
	err = tr.cancel(waiting)
	if err != nil && !errors.Is(err, wire.ErrTaskNotFound) {
		return nil, fmt.Errorf("the task is not cancelled: %w", callError(o.peer.Alias, cmp.Or(context.Cause(waiting), err)))
	}
	return o.conclude(ctx, tr, err)
}

// conclude stores what a tracker has heard, and the error with which it ended.
func (o order) conclude(ctx context.Context, tr *tracker, failure error) (*task, error) {
	t := tr.task
	t.Error = ""
	if failure == nil || !tr.heard.IsZero() {
		tr.applyStatus()
		if err := o.keepResult(tr); err != nil {
			t.State, t.Error = interrupted, err.Error()
		}
	}
	if failure != nil {
		tr.applyFailure(failure)
	}
	return t, o.record(ctx, t)
}

// keepResult takes a task's words, and once it has settled saves its files.
func (o order) keepResult(tr *tracker) error {
	t := tr.task
	words, files := outcome(tr.status, tr.artifacts)
	t.Content = text.Printable(text.Head(words, maxOutput))
	if !tr.settled() {
		return nil
	}
	if err := checkFiles(files); err != nil { // asking again would bring the same
		t.State, t.Error, files = failed, err.Error(), nil
	}
	if len(words) > maxOutput {
		files = append(files, &wire.Part{Content: wire.Raw(words), Filename: "output.txt"})
	}
	saved, err := o.saveFiles(o.call.User, o.call.Space, t.folder(), files)
	t.Files = nil
	for _, file := range saved {
		t.Files = append(t.Files, file.Path)
	}
	return err
}

// record stores an outbound task, unless someone else who follows it has seen it end.
func (f *Feature) record(ctx context.Context, t *task) error {
	return f.db.Write(ctx, func(tx *store.Tx) error {
		stored, err := lockTask(tx, t.ID)
		if err != nil {
			return err
		}
		if stored.ended() {
			*t = *stored
			return nil
		}
		t.Updated = time.Now()
		if t.State == cancelled { // whoever is still sending it must stop
			return f.publish(tx, t)
		}
		return t.save(tx)
	})
}
