package a2a

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/text"
)

// lostAfter is how long a peer that has gone in the middle of a task is tried again.
const lostAfter = 15 * time.Second

// maxPages is how far into a peer's list a task is looked for.
const maxPages = 10

// errUnsure ends the wait for a task whose message may or may not have arrived at an agent that would run it twice.
var errUnsure = errors.New("the message is not known to have arrived, and is not sent twice; submit it again if that is safe")

// A pursuit follows an outbound task at its peer, through broken connections.
type pursuit struct {
	*remote
	task *task
	// unsent says that the task's Unsent cannot have arrived yet.
	unsent bool
	// arrived is called when the peer is first known to have the message.
	arrived func()

	answered  bool      // the task's Question has been answered
	heard     time.Time // the last event
	status    wire.TaskStatus
	artifacts []*wire.Artifact
	places    map[wire.ArtifactID]int
}

// run returns nil once the task rests.
func (p *pursuit) run(ctx context.Context) error {
	began := time.Now()
	for tries, pause := 1, 100*time.Millisecond; ; tries, pause = tries+1, min(2*pause, 3*time.Second) {
		before := p.heard
		err := p.attempt(ctx)
		if p.heard != before { // a quiet stream was a live one until now
			began = time.Now()
		}
		switch {
		case err == nil && p.rests():
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil: // an agent that does not stream, or one that ended its stream early
		case final(err), errors.Is(err, errUnsure), time.Since(began) > lostAfter:
			return err
		case p.heard.IsZero() && (tries > 1 || time.Since(began) > time.Second || p.task.Unsent != nil && !p.Once):
			return err // a peer that was never there gets a second try only for a connection that had gone stale
		}
		select {
		case <-ctx.Done():
			return cmp.Or(err, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

func (p *pursuit) rests() bool {
	return p.status.State.Terminal() || stateOf(p.status.State) == inputRequired
}

func (p *pursuit) attempt(ctx context.Context) error {
	if p.task.Unsent != nil {
		if p.unsent || p.Once {
			err := p.send(ctx)
			p.unsent = p.unsent && final(err)
			return err
		}
		if found, err := p.locate(ctx); err != nil {
			return err
		} else if !found {
			return errUnsure
		}
	}
	if p.Streaming {
		// A task that has ended cannot be subscribed to, and one with large files does not fit into an event.
		if p.listen(p.SubscribeToTask(ctx, nil, &wire.SubscribeToTaskRequest{Tenant: p.Tenant, ID: p.task.RemoteID})) == nil && p.rests() {
			return nil
		}
	}
	return p.fetch(ctx)
}

func (p *pursuit) fetch(ctx context.Context) error {
	return p.take(p.GetTask(ctx, nil, &wire.GetTaskRequest{Tenant: p.Tenant, ID: p.task.RemoteID, HistoryLength: new(0)}))
}

func (p *pursuit) send(ctx context.Context) error {
	request := &wire.SendMessageRequest{Tenant: p.Tenant, Message: p.task.Unsent, Config: &wire.SendMessageConfig{HistoryLength: new(0)}}
	p.answered = request.Message.TaskID != ""
	if p.Streaming {
		err := p.listen(p.SendStreamingMessage(ctx, nil, request))
		if p.task.Unsent == nil {
			return err
		} else if !p.Once || !errors.Is(err, bufio.ErrTooLong) { // else the task has files already, too large for an event
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
	}
	request.Config.ReturnImmediately = true
	return p.take(p.SendMessage(ctx, nil, request))
}

// listen takes events until the task rests.
func (p *pursuit) listen(events iter.Seq2[wire.Event, error]) error {
	for event, err := range events {
		if err := p.take(event, err); err != nil || p.rests() {
			return err
		}
	}
	return nil
}

// cancel asks the peer to end the task. If that has ended by itself, it learns how.
func (p *pursuit) cancel(ctx context.Context) error {
	p.arrived = func() {}
	if p.task.RemoteID == "" && p.task.Unsent != nil {
		if found, err := p.locate(ctx); err != nil {
			return err
		} else if !found { // it never arrived
			p.status.State, p.task.Unsent = wire.TaskStateCanceled, nil
			return nil
		}
	}
	err := p.take(p.CancelTask(ctx, nil, &wire.CancelTaskRequest{Tenant: p.Tenant, ID: p.task.RemoteID}))
	if final(err) && p.fetch(ctx) == nil && p.status.State.Terminal() {
		return nil
	}
	return err
}

// locate looks among the peer's newest tasks for the one that holds the unsent message.
func (p *pursuit) locate(ctx context.Context) (found bool, err error) {
	request := &wire.ListTasksRequest{Tenant: p.Tenant, ContextID: p.task.Unsent.ContextID, PageSize: 100, HistoryLength: new(2 * maxRounds)}
	for range maxPages {
		page, err := p.ListTasks(ctx, nil, request)
		if final(err) && !p.Once { // it keeps no list
			break
		} else if err != nil {
			return false, err
		}
		for _, t := range page.Tasks {
			if t != nil && slices.ContainsFunc(t.History, func(m *wire.Message) bool { return m != nil && m.ID == p.task.Unsent.ID }) {
				return true, p.take(t, nil)
			}
		}
		if request.PageToken = page.NextPageToken; page.NextPageToken == "" {
			break
		}
	}
	return false, nil
}

// take applies the outcome of a call, in time that does not grow with what came before.
func (p *pursuit) take(event wire.Event, err error) error {
	if err != nil {
		return err
	}
	p.heard = time.Now()
	switch e := event.(type) {
	case *wire.Message: // an answer with no task
		if e.TaskID == "" || p.task.Unsent != nil {
			p.status = wire.TaskStatus{State: wire.TaskStateCompleted, Message: e}
		}
	case *wire.Task:
		p.status, p.artifacts, p.places = e.Status, nil, nil
		for _, artifact := range e.Artifacts {
			p.add(artifact, false)
		}
		if p.answered && stateOf(e.Status.State) == inputRequired && questionOf(e.Status) == p.task.Question {
			p.status = wire.TaskStatus{State: wire.TaskStateWorking} // it shows the task as it was before the answer
		}
	case *wire.TaskStatusUpdateEvent:
		p.status = e.Status
	case *wire.TaskArtifactUpdateEvent:
		p.add(e.Artifact, e.Append)
	}
	if info := event.TaskInfo(); p.task.Unsent != nil {
		p.task.Unsent, p.task.RemoteID, p.task.ContextID = nil, cmp.Or(info.TaskID, p.task.RemoteID), text.Clean(text.Head(info.ContextID, 1000))
		p.arrived()
	}
	return nil
}

func (p *pursuit) add(artifact *wire.Artifact, appended bool) {
	if artifact == nil {
		return
	}
	if p.places == nil {
		p.places = map[wire.ArtifactID]int{}
	}
	switch i, known := p.places[artifact.ID]; {
	case !known:
		p.places[artifact.ID], p.artifacts = len(p.artifacts), append(p.artifacts, artifact)
	case appended:
		p.artifacts[i].Parts = append(p.artifacts[i].Parts, artifact.Parts...)
	default:
		p.artifacts[i] = artifact
	}
}

func questionOf(status wire.TaskStatus) string {
	return text.Line(cmp.Or(status.Message, new(wire.Message)).ID, maxID)
}

// outcome is what a task has to show: its result, or else what the agent said with its last state.
func outcome(status wire.TaskStatus, artifacts []*wire.Artifact) (words string, files []*wire.Part) {
	words, files = resultOf(artifacts)
	if state := stateOf(status.State); status.Message != nil && state != failed {
		said, attached := read(status.Message.Parts, "\n")
		if files = append(files, attached...); words == "" || state == inputRequired && said != "" {
			words = said
		}
	}
	return words, files
}
