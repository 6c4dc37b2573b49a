package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

// A handler is the protocol's methods for one caller. It is an a2asrv.RequestHandler; the library's
// own keeps running tasks in memory, where they would neither survive a restart nor have an owner.
type handler struct {
	*Feature
	caller peer
	hold   func(*task) error // see quota.hold
}

// forPeer keeps the gateway's own troubles out of an answer.
func forPeer(err error) error {
	if err == nil || wire.ErrorReason(err) != wire.ErrorReason(wire.ErrInternalError) {
		return err
	}
	if errors.Is(err, chat.Refused) {
		return wire.NewError(wire.ErrServerError, err.Error())
	} else if !errors.Is(err, context.Canceled) {
		slog.Error("an A2A request failed", "error", err)
	}
	return wire.NewError(wire.ErrInternalError, "the agent cannot do this now; its log has the cause")
}

// load returns one of the caller's tasks.
func (h handler) load(ctx context.Context, id wire.TaskID) (*task, error) {
	t, err := ownedTask(h.db.Read(ctx), h.caller, id)
	if err != nil {
		return nil, err
	}
	return t, h.hold(t)
}

// served is a task with as much history as was asked for.
func served(t *task, history *int) *wire.Task {
	shown := *t.Served
	if history != nil {
		kept := min(max(*history, 0), len(shown.History))
		shown.History = shown.History[len(shown.History)-kept:]
	}
	return &shown
}

func (h handler) SendMessage(ctx context.Context, request *wire.SendMessageRequest) (wire.SendMessageResult, error) {
	config := cmp.Or(request.Config, new(wire.SendMessageConfig))
	done := func(t *task) bool { return config.ReturnImmediately || t.settled() }
	t, err := h.send(ctx, request, done, func(wire.Event) {})
	if err != nil {
		return nil, forPeer(err)
	}
	return served(t, config.HistoryLength), nil
}

func (h handler) SendStreamingMessage(ctx context.Context, request *wire.SendMessageRequest) iter.Seq2[wire.Event, error] {
	return stream(ctx, func(ctx context.Context, yield func(wire.Event)) error {
		_, err := h.send(ctx, request, (*task).settled, yield)
		return err
	})
}

// send accepts a message, and yields its task and then what happens to that until it is done.
func (h handler) send(ctx context.Context, request *wire.SendMessageRequest, done func(*task) bool, yield func(wire.Event)) (*task, error) {
	a, err := h.check(request)
	if err != nil {
		return nil, err
	}
	w := h.watchers.add(a.taskID)
	defer w.close()
	t, err := h.accept(ctx, a)
	if err != nil {
		return nil, err
	}
	yield(served(t, cmp.Or(request.Config, new(wire.SendMessageConfig)).HistoryLength))
	return h.follow(ctx, w, t, done, yield)
}

func (h handler) SubscribeToTask(ctx context.Context, request *wire.SubscribeToTaskRequest) iter.Seq2[wire.Event, error] {
	return stream(ctx, func(ctx context.Context, yield func(wire.Event)) error {
		w := h.watchers.add(string(request.ID))
		defer w.close()
		t, err := h.load(ctx, request.ID)
		if err != nil {
			return err
		} else if t.ended() {
			return refused("the task has ended; GetTask has its result")
		}
		yield(t.Served)
		_, err = h.follow(ctx, w, t, (*task).ended, yield)
		return err
	})
}

// stream makes a sequence of a function's events and its error. A reader that leaves ends the function's context.
func stream(ctx context.Context, produce func(context.Context, func(wire.Event)) error) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		ctx, leave := context.WithCancel(ctx)
		defer leave()
		err := produce(ctx, func(e wire.Event) {
			if ctx.Err() == nil && !yield(e, nil) {
				leave()
			}
		})
		if err != nil && ctx.Err() == nil {
			yield(nil, forPeer(err))
		}
	}
}

func (h handler) GetTask(ctx context.Context, request *wire.GetTaskRequest) (*wire.Task, error) {
	t, err := h.load(ctx, request.ID)
	if err != nil {
		return nil, forPeer(err)
	}
	return served(t, request.HistoryLength), nil
}

func (h handler) CancelTask(ctx context.Context, request *wire.CancelTaskRequest) (*wire.Task, error) {
	t, err := h.cancelOwned(ctx, h.caller, request.ID)
	if err != nil {
		return nil, forPeer(err)
	}
	return t.Served, nil
}

const (
	defaultPageSize, maxPageSize = 50, 100
	// maxPageBytes is the text and files after which a page takes no further task.
	maxPageBytes = 1 << 20
	// A page's token is the time and the id of the task before it.
	pageTokenFormat = "%d_%s"
)

func (h handler) ListTasks(ctx context.Context, request *wire.ListTasksRequest) (*wire.ListTasksResponse, error) {
	pageSize := cmp.Or(request.PageSize, defaultPageSize)
	if pageSize < 0 || pageSize > maxPageSize {
		return nil, invalid("pageSize must be from 1 to %d", maxPageSize)
	}
	found, total, err := h.findTasks(h.db.Read(ctx), request, pageSize+1)
	if err != nil {
		return nil, forPeer(err)
	}
	page := &wire.ListTasksResponse{Tasks: []*wire.Task{}, PageSize: pageSize, TotalSize: total}
	bytes := 0
	for i, summary := range found {
		if i == pageSize || bytes > maxPageBytes {
			page.NextPageToken = fmt.Sprintf(pageTokenFormat, found[i-1].Updated.UnixMilli(), found[i-1].ID)
			break
		}
		t, err := h.load(ctx, wire.TaskID(summary.ID))
		if err != nil {
			return nil, forPeer(err)
		}
		shown := served(t, request.HistoryLength)
		if !request.IncludeArtifacts {
			shown.Artifacts = nil
		}
		bytes += t.size()
		page.Tasks = append(page.Tasks, shown)
	}
	return page, nil
}

// findTasks returns the caller's matching tasks from the request's page on, without their details, and how many match in all.
func (h handler) findTasks(r store.Reader, request *wire.ListTasksRequest, limit int) (found []task, total int, err error) {
	var where store.Where
	where.Equal("user_id", h.caller.UserID)
	where.Equal("direction", inbound)
	where.Equal("context_id", text.Clean(request.ContextID))
	if request.Status != "" && request.Status != wire.TaskStateUnspecified {
		where.Equal("state", stateOf(request.Status))
	}
	if request.StatusTimestampAfter != nil {
		where.And("updated_at >= ?", request.StatusTimestampAfter.UnixMilli())
	}
	if total, err = store.One(r, store.Column[int], `SELECT COUNT(*) FROM a2a_tasks`+where.String(), where.Args...); err != nil {
		return nil, 0, err
	}
	if request.PageToken != "" {
		var lastUpdate int64
		var lastID string
		if _, err := fmt.Sscanf(text.Clean(request.PageToken), pageTokenFormat, &lastUpdate, &lastID); err != nil {
			return nil, 0, invalid("the pageToken is not one of this agent's")
		}
		where.And("(updated_at, id) < ("+where.Arg(lastUpdate)+", ?)", lastID)
	}
	found, err = newestTasks(r, &where, limit)
	return found, total, err
}

func (handler) GetTaskPushConfig(context.Context, *wire.GetTaskPushConfigRequest) (*wire.PushConfig, error) {
	return nil, wire.ErrPushNotificationNotSupported
}

func (handler) ListTaskPushConfigs(context.Context, *wire.ListTaskPushConfigRequest) (*wire.ListTaskPushConfigResponse, error) {
	return nil, wire.ErrPushNotificationNotSupported
}

func (handler) CreateTaskPushConfig(context.Context, *wire.PushConfig) (*wire.PushConfig, error) {
	return nil, wire.ErrPushNotificationNotSupported
}

func (handler) DeleteTaskPushConfig(context.Context, *wire.DeleteTaskPushConfigRequest) error {
	return wire.ErrPushNotificationNotSupported
}

func (handler) GetExtendedAgentCard(context.Context, *wire.GetExtendedAgentCardRequest) (*wire.AgentCard, error) {
	return nil, wire.ErrUnsupportedOperation
}
