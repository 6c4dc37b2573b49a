package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/uuid"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

// submit starts a task, in a context that the peer has named before or in a new one.
func (f *Feature) submit(ctx context.Context, call *action.Call, p peer, asked request, contextID string) (*task, error) {
	return f.send(ctx, call, p, &task{Direction: outbound, PeerID: p.ID, UserID: call.User.ID, ContextID: contextID}, asked)
}

// send stores a message with its task, and only then sends it.
func (f *Feature) send(ctx context.Context, call *action.Call, p peer, t *task, asked request) (*task, error) {
	r, err := f.remote(ctx, p)
	if err != nil {
		return nil, err
	}
	if r.Once { // under a context of our choosing, the task can be found before the peer has named it
		t.ContextID = cmp.Or(t.ContextID, wire.NewContextID())
	}
	t.Unsent = wire.NewMessageForTask(wire.MessageRoleUser, wire.TaskInfo{TaskID: t.RemoteID, ContextID: t.ContextID}, textParts(asked.Message)...)
	if asked.File != "" {
		part, err := f.filePart(call.Space, asked.File)
		if err != nil {
			return nil, err
		}
		t.Unsent.Parts = append(t.Unsent.Parts, part)
	}
	t.State, t.Error, t.Content, t.Updated = submitted, "", "", time.Now()
	isNew, at := t.ID == "", t.Updated
	if m := call.Message; asked.typed {
		at, t.Origin = m.At, uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendln(nil, call.Conversation, m.ID, m.Text)).String()
	}
	var earlier *task
	if err := f.db.Write(ctx, func(tx *store.Tx) (err error) {
		if isNew {
			if earlier, err = t.name(tx, at); earlier != nil || err != nil {
				return err
			}
		}
		return t.save(tx)
	}); err != nil {
		return nil, err
	} else if earlier != nil {
		return f.resume(ctx, call, p, earlier, request{Action: asked.Action, Timeout: asked.Timeout})
	}
	return f.pursue(ctx, call, &pursuit{remote: r, task: t, unsent: true}, asked)
}

// name gives a task its id: the time to the nanosecond, or the next that is free, as not every
// clock ticks that often. If it meets a task of the same origin on the way, it returns that.
func (t *task) name(tx *store.Tx, at time.Time) (earlier *task, err error) {
	for ; ; at = at.Add(1) {
		t.ID = fmt.Sprintf("remote-%s%09d", at.UTC().Format("20060102T150405"), at.Nanosecond())
		switch taken, err := lockTask(tx, t.ID); {
		case errors.Is(err, store.ErrNotFound):
			return nil, nil
		case err != nil || t.Origin != "" && taken.Origin == t.Origin:
			return taken, err
		}
	}
}

// resume returns a task once it rests. With a message, it answers the task's question, or follows up on its result.
func (f *Feature) resume(ctx context.Context, call *action.Call, p peer, t *task, asked request) (*task, error) {
	switch {
	case asked.Message != "" && t.Direction == inbound:
		return nil, fmt.Errorf("that task came from %s, so only it can add to it", p.Alias)
	case asked.Message != "" && t.State == inputRequired:
		return f.send(ctx, call, p, t, asked)
	case asked.Message != "" && t.ended():
		return f.submit(ctx, call, p, asked, t.ContextID)
	case asked.Message != "":
		return nil, fmt.Errorf("the task is %s and has asked nothing; resume it without a message", t.State)
	case t.Direction == inbound:
		return f.awaitInbound(ctx, t.ID, asked)
	case t.ended():
		return t, nil
	}
	r, err := f.remote(ctx, p)
	if err != nil {
		return nil, err
	}
	return f.pursue(ctx, call, &pursuit{remote: r, task: t}, asked)
}

func (f *Feature) awaitInbound(ctx context.Context, id string, asked request) (*task, error) {
	w := f.watch(id)
	defer w.close()
	t, err := loadTask(f.db.Read(ctx), id)
	if err == nil {
		ctx, cancel := f.wait(ctx, asked)
		defer cancel()
		t, err = f.follow(ctx, w, t, (*task).resting, func(wire.Event) {})
	}
	if errors.As(err, new(patience)) {
		t.Error, err = err.Error(), nil
	}
	return t, err
}

// pursue follows a task for as long as was asked, and stores where it has got to.
func (f *Feature) pursue(ctx context.Context, call *action.Call, p *pursuit, asked request) (*task, error) {
	t, lasting := p.task, context.WithoutCancel(ctx)
	ctx, release := f.untilCancelled(ctx, t.ID)
	defer release()
	ctx, cancel := f.wait(ctx, asked)
	var noting sync.WaitGroup
	p.arrived = func() {
		if p.rests() {
			return
		}
		t.State = running
		arrived := *t
		noting.Go(func() {
			if p.Once { // a crash cannot lose this task, so a quick one is spared the commit
				select {
				case <-ctx.Done():
				case <-time.After(50 * time.Millisecond):
				}
			}
			_ = f.record(ctx, &arrived) // the write at the end makes up for it, or reports the cause
		})
	}
	err := p.run(ctx)
	cancel()
	noting.Wait()
	if errors.Is(context.Cause(ctx), chat.Stopped) && err != nil {
		ctx, cancel := context.WithTimeout(lasting, 5*time.Second)
		defer cancel()
		if p.cancel(ctx) == nil {
			err = nil
		}
	}
	return f.conclude(lasting, call, p, err)
}

// conclude turns what a pursuit has heard, and why it ended, into the stored task.
func (f *Feature) conclude(ctx context.Context, call *action.Call, p *pursuit, why error) (*task, error) {
	t := p.task
	if t.Error = ""; !p.heard.IsZero() || why == nil {
		switch t.State = stateOf(p.status.State); t.State {
		case failed:
			t.Error = cmp.Or(text.Line(wordsOf(p.status.Message), maxError), "the peer gave no reason")
		case inputRequired:
			t.Question = questionOf(p.status)
		case cancelled:
			if t.RemoteID == "" && !p.Once {
				t.Error = "the peer lists no such task; if the message did arrive, it may still be running there"
			}
		}
		if err := f.keepOutcome(call.Space, p); err != nil {
			why = cmp.Or(why, error(localError{err}))
		}
	}
	switch {
	case why == nil:
	case errors.As(why, new(localError)), errors.Is(why, errUnsure):
		t.State, t.Error = interrupted, why.Error()
	case errors.As(why, new(patience)):
		t.Error = why.Error()
	case t.RemoteID == "" && !p.unsent && final(why) && !errors.Is(why, wire.ErrInvalidParams) && t.Unsent != nil: // an earlier try may have got through
		t.State, t.Error = interrupted, blame(p.alias, why).Error()
	case final(why) && (t.RemoteID == "" || errors.Is(why, wire.ErrTaskNotFound) || errors.As(why, new(*http.MaxBytesError))):
		t.State, t.Error, t.Unsent = failed, blame(p.alias, why).Error(), nil
	case final(why): // the task is still there, though this call or answer was refused
		t.State, t.Error, t.Unsent = interrupted, blame(p.alias, why).Error(), nil
	default:
		t.State, t.Error = interrupted, blame(p.alias, why).Error()
	}
	return t, f.record(ctx, t)
}

// A localError is this gateway's trouble with a result, not the peer's.
type localError struct{ error }

// keepOutcome takes a task's words, and once it rests saves its files. Words too long for a message become a file too.
func (f *Feature) keepOutcome(space string, p *pursuit) error {
	words, files := outcome(p.status, p.artifacts)
	p.task.Content = text.Printable(text.Head(words, chat.MaxText/2))
	if !p.rests() {
		return nil
	}
	if err := checkFiles(files); err != nil { // asking again would bring the same
		p.task.State, p.task.Error, files = failed, err.Error(), nil
	}
	if len(words) > chat.MaxText/2 {
		files = append(files, &wire.Part{Content: wire.Raw(words), Filename: "output.txt"})
	}
	saved, err := f.saveFiles(space, p.task.folder(), files)
	p.task.Files = nil
	for _, file := range saved {
		p.task.Files = append(p.task.Files, file.Path)
	}
	return err
}

// record stores an outbound task, unless someone else who follows it has seen it end.
func (f *Feature) record(ctx context.Context, t *task) error {
	return f.db.Write(ctx, func(tx *store.Tx) error {
		stored, err := lockTask(tx, t.ID)
		if err != nil {
			return err
		} else if stored.ended() {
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

// cancel ends a task in either direction. One that has ended stays as it is.
func (f *Feature) cancel(ctx context.Context, call *action.Call, p peer, t *task, asked request) (*task, error) {
	if t.ended() {
		return t, nil
	}
	if t.Direction == inbound {
		err := f.db.Write(ctx, func(tx *store.Tx) error {
			ended, err := f.cancelInbound(tx, t.ID)
			t = cmp.Or(ended, t)
			return err
		})
		return t, err
	}
	r, err := f.remote(ctx, p)
	if err != nil {
		return nil, err
	}
	pursued := &pursuit{remote: r, task: t}
	waiting, cancel := f.wait(ctx, asked)
	defer cancel()
	if err = pursued.cancel(waiting); err != nil && !errors.Is(err, wire.ErrTaskNotFound) {
		return nil, fmt.Errorf("the task is not cancelled: %w", blame(p.Alias, cmp.Or(context.Cause(waiting), err)))
	}
	return f.conclude(ctx, call, pursued, err)
}

// findTask returns a task that is with a peer, in either direction.
func findTask(r store.Reader, p peer, id string) (*task, error) {
	t, err := loadTask(r, strings.TrimSpace(id))
	if errors.Is(err, store.ErrNotFound) || err == nil && t.PeerID != p.ID {
		return nil, fmt.Errorf("unknown task %q; /a2a tasks peer %s lists those that are kept", text.Line(id, 60), p.Alias)
	}
	return t, err
}
