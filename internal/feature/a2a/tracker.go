package a2a

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"slices"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/clock"
	"claw/internal/text"
)

const (
	lostAfter    = 15 * time.Second // how long a peer that has gone in the middle of a task is tried again
	maxPause     = 3 * time.Second  // between two tries
	maxPages     = 10               // how far into a peer's list a task is looked for
	maxContextID = 1000             // bytes of the context id that a peer answers with
)

// errUnsure ends the wait for a task whose message may or may not have arrived at an agent that would run it twice.
var errUnsure = errors.New("the message is not known to have arrived, and is not sent twice; submit it again if that is safe")

// A tracker follows an outbound task at its peer, through broken connections.
type tracker struct {
	*remote
	task      *task
	neverSent bool       // the task's Unsent cannot have arrived yet
	onRunning func(task) // if set, it gets the task once the peer is known to work on it

	answered  bool      // the task's Question has been answered
	heard     time.Time // the last event
	status    wire.TaskStatus
	artifacts []*wire.Artifact
	indexOf   map[wire.ArtifactID]int
}

// run returns nil once the task has settled. An agent that does not stream has to be asked again and again.
func (tr *tracker) run(ctx context.Context) error {
	alive := time.Now()
	for tries := 1; ; tries++ {
		before := tr.heard
		err := tr.attempt(ctx)
		if tr.heard != before { // a quiet stream was a live one until now
			alive = time.Now()
		}
		switch {
		case err == nil && tr.settled():
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !tr.shouldRetry(err, tries, time.Since(alive)):
			return err
		}
		if !clock.Sleep(ctx, clock.Backoff(tries, maxPause)) {
			return cmp.Or(err, context.Cause(ctx))
		}
	}
}

func (tr *tracker) shouldRetry(err error, tries int, silence time.Duration) bool {
	if isRefusal(err) || errors.Is(err, errUnsure) {
		return false
	}
	if !tr.heard.IsZero() {
		return silence <= lostAfter
	}
	// A peer that has not answered at all gets a second try only for a connection that had gone stale, which fails at once.
	harmless := tr.task.Unsent == nil || tr.Idempotent
	return harmless && tries == 1 && silence <= time.Second
}

func (tr *tracker) settled() bool {
	return tr.status.State.Terminal() || stateOf(tr.status.State) == inputRequired
}

func (tr *tracker) attempt(ctx context.Context) error {
	if tr.task.Unsent != nil {
		if tr.neverSent || tr.Idempotent {
			err := tr.send(ctx)
			tr.neverSent = tr.neverSent && isRefusal(err)
			return err
		}
		if found, err := tr.locate(ctx); !found {
			return cmp.Or(err, errUnsure)
		}
	}
	if tr.Streaming {
		// This fails for a task that has ended, and for one whose files do not fit into an event.
		err := tr.listen(tr.SubscribeToTask(ctx, nil, &wire.SubscribeToTaskRequest{Tenant: tr.Tenant, ID: tr.task.RemoteID}))
		if err == nil && tr.settled() {
			return nil
		}
	}
	return tr.fetch(ctx)
}

func (tr *tracker) fetch(ctx context.Context) error {
	return tr.take(tr.GetTask(ctx, nil, &wire.GetTaskRequest{Tenant: tr.Tenant, ID: tr.task.RemoteID, HistoryLength: new(0)}))
}

func (tr *tracker) send(ctx context.Context) error {
	request := &wire.SendMessageRequest{Tenant: tr.Tenant, Message: tr.task.Unsent, Config: &wire.SendMessageConfig{HistoryLength: new(0)}}
	tr.answered = request.Message.TaskID != ""
	if tr.Streaming {
		err := tr.listen(tr.SendStreamingMessage(ctx, nil, request))
		if tr.task.Unsent == nil {
			return err
		}
		// A message that is sent again may find a task whose files do not fit into an event.
		if !tr.Idempotent || !errors.Is(err, bufio.ErrTooLong) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
	}
	request.Config.ReturnImmediately = true
	return tr.take(tr.SendMessage(ctx, nil, request))
}

// listen takes events until the task has settled.
func (tr *tracker) listen(events iter.Seq2[wire.Event, error]) error {
	for event, err := range events {
		if err := tr.take(event, err); err != nil || tr.settled() {
			return err
		}
	}
	return nil
}

// cancel asks the peer to end the task. If that has ended by itself, it learns how.
func (tr *tracker) cancel(ctx context.Context) error {
	if tr.task.RemoteID == "" && tr.task.Unsent != nil {
		found, err := tr.locate(ctx)
		if err != nil {
			return err
		}
		if !found { // it never arrived
			tr.status.State, tr.task.Unsent = wire.TaskStateCanceled, nil
			return nil
		}
	}
	err := tr.take(tr.CancelTask(ctx, nil, &wire.CancelTaskRequest{Tenant: tr.Tenant, ID: tr.task.RemoteID}))
	if isRefusal(err) && tr.fetch(ctx) == nil && tr.status.State.Terminal() {
		return nil
	}
	return err
}

// locate looks among the peer's newest tasks for the one that holds the unsent message.
func (tr *tracker) locate(ctx context.Context) (found bool, err error) {
	isOurs := func(m *wire.Message) bool { return m != nil && m.ID == tr.task.Unsent.ID }
	request := &wire.ListTasksRequest{Tenant: tr.Tenant, ContextID: tr.task.Unsent.ContextID, PageSize: maxPageSize, HistoryLength: new(2 * maxRounds)}
	for range maxPages {
		page, err := tr.ListTasks(ctx, nil, request)
		if isRefusal(err) && !tr.Idempotent { // it keeps no list
			break
		} else if err != nil {
			return false, err
		}
		for _, t := range page.Tasks {
			if t != nil && slices.ContainsFunc(t.History, isOurs) {
				return true, tr.take(t, nil)
			}
		}
		if page.NextPageToken == "" {
			break
		}
		request.PageToken = page.NextPageToken
	}
	return false, nil
}

// take applies the outcome of a call, in time that does not grow with what came before.
func (tr *tracker) take(event wire.Event, err error) error {
	if err != nil {
		return err
	}
	tr.heard = time.Now()
	switch e := event.(type) {
	case *wire.Message: // an answer with no task
		if e.TaskID == "" || tr.task.Unsent != nil {
			tr.status = wire.TaskStatus{State: wire.TaskStateCompleted, Message: e}
		}
	case *wire.Task:
		tr.status, tr.artifacts, tr.indexOf = e.Status, nil, nil
		for _, artifact := range e.Artifacts {
			tr.add(artifact, false)
		}
		if tr.answered && stateOf(e.Status.State) == inputRequired && questionOf(e.Status) == tr.task.Question {
			tr.status = wire.TaskStatus{State: wire.TaskStateWorking} // it shows the task as it was before the answer
		}
	case *wire.TaskStatusUpdateEvent:
		tr.status = e.Status
	case *wire.TaskArtifactUpdateEvent:
		tr.add(e.Artifact, e.Append)
	}
	if tr.task.Unsent != nil {
		tr.arrived(event.TaskInfo())
	}
	return nil
}

// arrived notes that the peer has the message, and what it calls the task.
func (tr *tracker) arrived(info wire.TaskInfo) {
	t := tr.task
	t.State, t.Unsent = running, nil
	t.RemoteID = cmp.Or(info.TaskID, t.RemoteID)
	t.ContextID = text.Clean(text.Head(info.ContextID, maxContextID))
	if tr.onRunning != nil && !tr.settled() {
		tr.onRunning(*t)
	}
}

func (tr *tracker) add(artifact *wire.Artifact, appended bool) {
	if artifact == nil {
		return
	}
	if tr.indexOf == nil {
		tr.indexOf = map[wire.ArtifactID]int{}
	}
	switch i, known := tr.indexOf[artifact.ID]; {
	case !known:
		tr.indexOf[artifact.ID] = len(tr.artifacts)
		tr.artifacts = append(tr.artifacts, artifact)
	case appended:
		tr.artifacts[i].Parts = append(tr.artifacts[i].Parts, artifact.Parts...)
	default:
		tr.artifacts[i] = artifact
	}
}

func questionOf(status wire.TaskStatus) string {
	if status.Message == nil {
		return ""
	}
	return text.Line(status.Message.ID, maxID)
}

// applyStatus gives the task the state that the peer last reported.
func (tr *tracker) applyStatus() {
	t := tr.task
	t.State = stateOf(tr.status.State)
	switch {
	case t.State == failed:
		t.Error = cmp.Or(text.Line(wordsOf(tr.status.Message), maxError), "the peer gave no reason")
	case t.State == inputRequired:
		t.Question = questionOf(tr.status)
	case t.State == cancelled && t.RemoteID == "" && !tr.Idempotent:
		t.Error = "the peer lists no such task; if the message did arrive, it may still be running there"
	}
}

// applyFailure notes why the task could not be followed to its end. It is given up only if there is nothing to resume.
func (tr *tracker) applyFailure(err error) {
	t := tr.task
	if errors.As(err, new(timeoutError)) {
		t.Error = err.Error()
		return
	}
	if errors.Is(err, errUnsure) {
		t.State, t.Error = interrupted, err.Error()
		return
	}
	t.State, t.Error = interrupted, callError(tr.alias, err).Error()
	unnamed := t.RemoteID == ""
	earlierTryMayHaveArrived := unnamed && t.Unsent != nil && !tr.neverSent && !errors.Is(err, wire.ErrInvalidParams)
	if !isRefusal(err) || earlierTryMayHaveArrived {
		return
	}
	t.Unsent = nil
	if unnamed || errors.Is(err, wire.ErrTaskNotFound) || errors.As(err, new(*http.MaxBytesError)) {
		t.State = failed
	}
}
