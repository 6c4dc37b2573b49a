package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"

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
	hold   func(*task) error // see meter.hold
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
	t, err := owned(h.db.Read(ctx), h.caller, id)
	if err != nil {
		return nil, err
	}
	return t, h.hold(t)
}

// served is a task with as much history as was asked for.
func served(t *task, history *int) *wire.Task {
	shown := *t.Served
	if history != nil {
		shown.History = shown.History[len(shown.History)-min(max(*history, 0), len(shown.History)):]
	}
	return &shown
}

func (h handler) SendMessage(ctx context.Context, request *wire.SendMessageRequest) (wire.SendMessageResult, error) {
	t, w, err := h.accept(ctx, request)
	if err != nil {
		return nil, forPeer(err)
	}
	defer w.close()
	config := cmp.Or(request.Config, new(wire.SendMessageConfig))
	if !config.ReturnImmediately {
		t, err = h.follow(ctx, w, t, (*task).resting, func(wire.Event) {})
	}
	return served(t, config.HistoryLength), forPeer(err)
}

func (h handler) SendStreamingMessage(ctx context.Context, request *wire.SendMessageRequest) iter.Seq2[wire.Event, error] {
	return stream(ctx, func(ctx context.Context, yield func(wire.Event)) error {
		t, w, err := h.accept(ctx, request)
		if err != nil {
			return err
		}
		defer w.close()
		yield(served(t, cmp.Or(request.Config, new(wire.SendMessageConfig)).HistoryLength))
		_, err = h.follow(ctx, w, t, (*task).resting, yield)
		return err
	})
}

func (h handler) SubscribeToTask(ctx context.Context, request *wire.SubscribeToTaskRequest) iter.Seq2[wire.Event, error] {
	return stream(ctx, func(ctx context.Context, yield func(wire.Event)) error {
		w := h.watch(string(request.ID))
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
	var t *task
	if err := h.db.Write(ctx, func(tx *store.Tx) (err error) {
		if t, err = owned(tx, h.caller, request.ID); err == nil {
			t, err = h.cancelInbound(tx, t.ID)
		}
		return err
	}); err != nil {
		return nil, forPeer(err)
	}
	return t.Served, nil
}

// maxPage is the bytes of text and files after which a page takes no further task.
const maxPage = 1 << 20

func (h handler) ListTasks(ctx context.Context, request *wire.ListTasksRequest) (*wire.ListTasksResponse, error) {
	page := &wire.ListTasksResponse{Tasks: []*wire.Task{}, PageSize: cmp.Or(request.PageSize, 50)}
	if page.PageSize < 0 || page.PageSize > 100 {
		return nil, invalid("pageSize must be from 1 to 100")
	}
	var state, afterID string
	var since, after int64 = 0, math.MaxInt64
	if request.PageToken != "" {
		if _, err := fmt.Sscanf(text.Clean(request.PageToken), "%d_%s", &after, &afterID); err != nil {
			return nil, invalid("the pageToken is not one of this agent's")
		}
	}
	if request.Status != "" && request.Status != wire.TaskStateUnspecified {
		state = stateOf(request.Status)
	}
	if request.StatusTimestampAfter != nil {
		since = request.StatusTimestampAfter.UnixMilli()
	}
	const matching = ` FROM a2a_tasks WHERE user_id = $1 AND direction = 'inbound' AND $2 IN ('', context_id) AND $3 IN ('', state) AND updated_at >= $4`
	r, filter := h.db.Read(ctx), []any{h.caller.UserID, text.Clean(request.ContextID), state, since}
	total, countErr := store.One(r, store.Column[int], `SELECT COUNT(*)`+matching, filter...)
	found, err := store.All(r, summaryFields, `SELECT `+taskColumns+matching+` AND (updated_at, id) < ($5, $6) ORDER BY updated_at DESC, id DESC LIMIT $7`,
		append(filter, after, afterID, page.PageSize+1)...)
	if err := cmp.Or(countErr, err); err != nil {
		return nil, forPeer(err)
	}
	page.TotalSize = total
	for i, size := 0, 0; i < len(found); i++ {
		if i == page.PageSize || size > maxPage {
			page.NextPageToken = fmt.Sprintf("%d_%s", found[i-1].Updated.UnixMilli(), found[i-1].ID)
			break
		}
		t, err := h.load(ctx, wire.TaskID(found[i].ID))
		if err != nil {
			return nil, forPeer(err)
		}
		shown := served(t, request.HistoryLength)
		if !request.IncludeArtifacts {
			shown.Artifacts = nil
		}
		size += t.size()
		page.Tasks = append(page.Tasks, shown)
	}
	return page, nil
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
