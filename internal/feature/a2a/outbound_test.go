package a2a

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/e2e/rig"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// trustThrough trusts another site as "there". Calls to it pass a function, which is given their number.
func (s *site) trustThrough(there *site, front func(call int32, w http.ResponseWriter, r *http.Request)) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			there.handler.ServeHTTP(w, r)
		} else {
			front(calls.Add(1), w, r)
		}
	}))
	s.t.Cleanup(server.Close)
	_, err := s.trust(s.t.Context(), "there", server.URL+" "+there.secret("here"))
	rig.Must(s.t, err)
}

func (s *site) column(name string) []string {
	values, err := store.All(s.db.Read(s.t.Context()), store.Column[string], `SELECT `+name+` FROM a2a_tasks`)
	rig.Must(s.t, err)
	return values
}

func TestATaskWhoseMessageMayHaveArrivedIsNotGivenUpAtALaterRefusal(t *testing.T) {
	here, there := newSite(t, storetest.Open(t), echo), newSite(t, storetest.Open(t), echo)
	var calm atomic.Bool
	here.trustThrough(there, func(call int32, w http.ResponseWriter, r *http.Request) {
		if call == 1 {
			there.handler.ServeHTTP(cutter{w}, r)
		} else if calm.Load() {
			there.handler.ServeHTTP(w, r)
		} else {
			http.Error(w, "too busy", http.StatusTooManyRequests)
		}
	})
	got, err := here.run(request{Action: "submit", Peer: "there", Message: "hang"})
	rig.Must(t, err)
	if got, err = here.run(request{Action: "resume", Peer: "there", TaskID: got.TaskID}); err != nil || got.State != interrupted {
		t.Errorf("a task that runs there is %s here: %v", got.State, err)
	}
	_, err = here.run(request{Action: "cancel", Peer: "there", TaskID: got.TaskID})
	wantError(t, err, "not cancelled")

	calm.Store(true)
	for range 100 { // the task is no longer on the first page
		_, err := here.run(request{Action: "submit", Peer: "there", Message: "hello"})
		rig.Must(t, err)
	}
	got, err = here.run(request{Action: "cancel", Peer: "there", TaskID: got.TaskID})
	if states := strings.Join(there.column("state"), " "); err != nil || got.State != cancelled || strings.Contains(states, running) {
		t.Errorf("it is %s here, and runs there: %v, %v", got.State, strings.Contains(states, running), err)
	}
}

func TestCancellingATaskWhoseMessageIsStillOnItsWayStopsTheSending(t *testing.T) {
	here, there := newSite(t, storetest.Open(t), echo), newSite(t, storetest.Open(t), echo)
	underWay := make(chan struct{})
	here.trustThrough(there, func(call int32, w http.ResponseWriter, r *http.Request) {
		if call > 1 {
			there.handler.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		close(underWay)
		select {
		case <-r.Context().Done():
		case <-time.After(20 * time.Second):
			t.Error("the message is still being sent")
		}
	})
	submitted := make(chan snapshot)
	go func() {
		got, _ := here.run(request{Action: "submit", Peer: "there", Message: "hello"})
		submitted <- got
	}()
	<-underWay
	_, err := here.run(request{Action: "cancel", Peer: "there", TaskID: here.column("id")[0]})
	if got := <-submitted; err != nil || got.State != cancelled || len(there.column("id")) > 0 {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestASubmitCommandThatIsRunAgainAfterACrashGoesOnWithItsTask(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		here, there := newSite(t, db, echo), newSite(t, storetest.Open(t), echo)
		life, crash := context.WithCancel(t.Context())
		here.trustThrough(there, func(call int32, w http.ResponseWriter, r *http.Request) {
			if call == 1 {
				defer crash()
				w = cutter{w}
			}
			there.handler.ServeHTTP(w, r)
		})
		here.Gateway.Actions.Add(here.Actions()...)
		owner, at := chat.User{ID: here.Gateway.Directory.OwnerID(), Rank: chat.Owner}, time.Now()
		command := func(ctx context.Context, id string) snapshot {
			call := &action.Call{User: owner, Space: owner.ID, Message: chat.Message{ID: id, At: at, Text: "/a2a submit there hello"}}
			invocation := here.Gateway.Actions.Command(call)
			if !invocation.Repeatable {
				t.Error("the gateway would not run it again")
			}
			result, err := invocation.Run(ctx, call)
			rig.Must(t, err)
			return result.(taskResult).Snapshot
		}
		first, other, again := command(life, "1"), command(t.Context(), "2"), command(t.Context(), "1")
		if again.TaskID != first.TaskID || again.Content != "hello" || other.TaskID == first.TaskID || len(there.column("id")) != 2 {
			t.Errorf("first %+v, again %+v, with %d tasks there", first, again, len(there.column("id")))
		}
	})
}

func TestAResultTooLargeForAnEventComesWhenTheMessageIsSentAgain(t *testing.T) {
	here, there := newSite(t, storetest.Open(t), echo), newSite(t, storetest.Open(t), echo)
	var linked atomic.Bool
	here.trustThrough(there, func(_ int32, w http.ResponseWriter, r *http.Request) {
		if !linked.Load() {
			w = cutter{w}
		}
		there.handler.ServeHTTP(w, r)
	})
	got, err := here.run(request{Action: "submit", Peer: "there", Message: "hang"})
	rig.Must(t, err)
	id := there.column("id")[0]
	rig.Must(t, there.db.Write(t.Context(), func(tx *store.Tx) error {
		served, err := lockTask(tx, id)
		if err != nil {
			return err
		}
		served.Served.Artifacts = []*wire.Artifact{{ID: "big", Parts: wire.ContentParts{wire.NewRawPart(make([]byte, 8<<20))}}}
		return there.setState(tx, served, wire.TaskStateCompleted, "")
	}))
	linked.Store(true)
	if got, err = here.run(request{Action: "resume", Peer: "there", TaskID: got.TaskID}); got.State != completed || len(got.Files) != 1 {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestLongMessagesMakeAPageShort(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	caller := s.caller("ann")
	for range 8 {
		send(t, caller, saying(strings.Repeat("x", chat.MaxText)))
	}
	page, err := caller.ListTasks(t.Context(), nil, &wire.ListTasksRequest{})
	rig.Must(t, err)
	if len(page.Tasks) == 8 || page.NextPageToken == "" {
		t.Errorf("a page holds %d tasks of half a megabyte each", len(page.Tasks))
	}
}

func TestAFullWorkspaceTakesNoFileFromAPeer(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	fill := func(space string) (filler string) {
		rig.Must(t, s.Gateway.Spaces.Write(space, "filler", http.NoBody))
		filler = filepath.Join(s.Gateway.Spaces.Dir(space), "filler")
		rig.Must(t, os.Truncate(filler, storageLimit))
		return filler
	}
	caller, withFile := s.caller("ann"), saying("hello")
	withFile.Message.Parts = append(withFile.Message.Parts, wire.NewRawPart([]byte("x")))
	ann, err := findPeer(s.db.Read(t.Context()), "ann")
	rig.Must(t, err)
	fill(ann.UserID)
	_, err = caller.SendMessage(t.Context(), nil, withFile)
	wantError(t, err, "more than its 1024 MB")
	send(t, caller, saying("words need no room"))

	s.trustOdd(func(w http.ResponseWriter, _ *http.Request, _ string) {
		_ = emit(w, `{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"artifactId":"a","parts":[{"raw":"eA=="}]}]}}`)
	})
	filler := fill(s.Gateway.Directory.OwnerID())
	got, err := s.run(request{Action: "submit", Peer: "odd", Message: "hello"})
	rig.Must(t, err)
	rig.Contains(t, got.Error, "more than its 1024 MB")
	rig.Must(t, os.Remove(filler))
	if got, err = s.run(request{Action: "resume", Peer: "odd", TaskID: got.TaskID}); got.State != completed || len(got.Files) != 1 {
		t.Errorf("with room again: %+v, %v", got, err)
	}
}
