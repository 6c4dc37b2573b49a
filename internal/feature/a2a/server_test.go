package a2a

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"pgregory.net/rapid"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/proptest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("want an error with %q, got %v", part, err)
	}
}

func TestAPeerSeesOnlyItsOwnTasksAndHasItsOwnUserAndConversations(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		s := newSite(t, db, func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
			if turn.Message.Text == "who" {
				return chat.Reply{Text: fmt.Sprint(turn.User.Rank, " ", turn.User.ID, " ", turn.Conversation)}, nil
			}
			return echo(ctx, turn)
		})
		ctx, ann, bob := t.Context(), s.caller("ann"), s.caller("bob")
		who := saying("who")
		who.Message.ContextID = "same"
		asAnn, _ := resultOf(send(t, ann, who).Artifacts)
		asBob, _ := resultOf(send(t, bob, who).Artifacts)
		if a, b := strings.Fields(asAnn), strings.Fields(asBob); a[0] != "guest" || a[1] == b[1] || a[2] == b[2] {
			t.Errorf("the two ran as %q and %q", asAnn, asBob)
		}

		id, into := send(t, ann, saying("hang")).ID, saying("mine now")
		into.Message.TaskID = id
		_, get := bob.GetTask(ctx, nil, &wire.GetTaskRequest{ID: id})
		_, cancel := bob.CancelTask(ctx, nil, &wire.CancelTaskRequest{ID: id})
		_, add := bob.SendMessage(ctx, nil, into)
		var subscribe error
		for _, subscribe = range bob.SubscribeToTask(ctx, nil, &wire.SubscribeToTaskRequest{ID: id}) {
			break
		}
		for i, err := range []error{get, cancel, add, subscribe} {
			if !errors.Is(err, wire.ErrTaskNotFound) {
				t.Errorf("call %d on another's task: %v", i, err)
			}
		}
		if list, err := bob.ListTasks(ctx, nil, &wire.ListTasksRequest{}); err != nil || list.TotalSize != 1 || len(list.Tasks) != 1 {
			t.Errorf("listed %+v, %v", list, err)
		}
	})
}

func TestAMessageThatComesAgainRunsOnce(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		var turns atomic.Int32
		caller := newSite(t, db, func(context.Context, *gateway.Turn) (chat.Reply, error) {
			return chat.Reply{Text: fmt.Sprint("turn ", turns.Add(1))}, nil
		}).caller("ann")
		request := saying("once")
		var senders sync.WaitGroup
		for range 10 {
			senders.Go(func() {
				result, err := caller.SendMessage(t.Context(), nil, request)
				if err != nil {
					t.Error(err)
				} else if words, _ := resultOf(result.(*wire.Task).Artifacts); words != "turn 1" {
					t.Errorf("got %q", words)
				}
			})
		}
		senders.Wait()
	})
}

func TestCancellingATaskLeavesTheNextOfItsContext(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		caller := newSite(t, db, echo).caller("ann")
		hung, next := send(t, caller, saying("hang")), saying("next")
		next.Message.ContextID, next.Config.ReturnImmediately = hung.ContextID, true
		send(t, caller, next)
		_, err := caller.CancelTask(t.Context(), nil, &wire.CancelTaskRequest{ID: hung.ID})
		rig.Must(t, err)
		next.Config.ReturnImmediately = false
		if state := send(t, caller, next).Status.State; state != wire.TaskStateCompleted {
			t.Error(state)
		}
	})
}

func TestPagesHoldEachTaskOnceAndOldTasksGoWithTheirFilesAndConversations(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		s := newSite(t, db, echo)
		caller := s.caller("ann")
		var want, got []wire.TaskID
		for range 7 {
			request := saying("hello")
			request.Message.Parts = append(request.Message.Parts, &wire.Part{Content: wire.Raw("x"), Filename: "../../x"})
			want = append(want, send(t, caller, request).ID)
		}
		hung := send(t, caller, saying("hang"))
		for request := (wire.ListTasksRequest{PageSize: 3, Status: wire.TaskStateCompleted}); ; {
			page, err := caller.ListTasks(t.Context(), nil, &request)
			rig.Must(t, err)
			for _, task := range page.Tasks {
				got = append(got, task.ID)
			}
			if request.PageToken = page.NextPageToken; page.NextPageToken == "" {
				break
			}
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("listed %v, want %v", got, want)
		}

		files, _ := filepath.Glob(filepath.Join(s.Gateway.Spaces.Top, "*", "a2a", "*", "*", "x"))
		rig.Must(t, s.prune(t.Context(), time.Now().Add(time.Hour)))
		left, err := caller.ListTasks(t.Context(), nil, &wire.ListTasksRequest{})
		if err != nil || len(left.Tasks) != 1 || left.Tasks[0].ID != hung.ID || len(s.forgotten) != 7 || len(files) != 7 {
			t.Fatalf("left %+v (%v), forgot %v, had files %v", left, err, s.forgotten, files)
		}
		if _, err := os.Stat(files[0]); err == nil {
			t.Error("an old task's file is still there")
		}
	})
}

func TestAStreamAddsUpToTheStoredResultHoweverTheAnswerWasWritten(t *testing.T) {
	var script atomic.Pointer[[]chat.Event]
	caller := newSite(t, storetest.Open(t), func(_ context.Context, turn *gateway.Turn) (reply chat.Reply, _ error) {
		for _, e := range *script.Load() {
			if turn.Emit(e); e.Kind == chat.Rewound {
				reply.Text = ""
			}
			reply.Text += e.Text
			time.Sleep(100 * time.Microsecond) // so that the pieces are not always sent as one
		}
		return reply, nil
	}).caller("ann")
	proptest.Check(t, func(r *rapid.T) {
		events := rapid.SliceOfN(rapid.Custom(func(r *rapid.T) chat.Event {
			return chat.Event{
				Kind: rapid.SampledFrom([]chat.EventKind{chat.Wrote, chat.Wrote, chat.Wrote, chat.Rewound}).Draw(r, "kind"),
				Text: rapid.SampledFrom([]string{"ha", "ha", " ", "\n", "é", "[", askMark[:6], askMark[6:]}).Draw(r, "text"),
			}
		}), 0, 10).Draw(r, "events")
		events = append(events, chat.Event{Kind: chat.Wrote, Text: rapid.SampledFrom([]string{".", ". " + askMark}).Draw(r, "end")})
		script.Store(&events)
		p := &tracker{remote: &remote{Transport: caller, card: card{Streaming: true}}, task: &task{detail: detail{Unsent: saying("go").Message}}}
		rig.Must(t, p.send(t.Context()))
		stored, err := caller.GetTask(t.Context(), nil, &wire.GetTaskRequest{ID: p.task.RemoteID})
		rig.Must(t, err)
		streamed, _ := resultOf(p.artifacts)
		if want, _ := resultOf(stored.Artifacts); streamed != want || want == "" || p.status.State != stored.Status.State {
			r.Fatalf("streamed %q (%s), stored %q (%s)", streamed, p.status.State, want, stored.Status.State)
		}
	})
}

func TestWhatIsTooMuchOrMalformedIsRefused(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	ctx, caller := t.Context(), s.caller("ann")
	for reason, spoil := range map[string]func(*wire.Message){
		"is empty":     func(m *wire.Message) { m.Parts = wire.ContentParts{nil} },
		"messageId":    func(m *wire.Message) { m.ID = "" },
		"an id may be": func(m *wire.Message) { m.ContextID = "a\x00" },
		"256 KiB":      func(m *wire.Message) { m.Parts = textParts(strings.Repeat("x", chat.MaxText+1)) },
		"files may be": func(m *wire.Message) {
			m.Parts = slices.Repeat(wire.ContentParts{wire.NewRawPart([]byte("x"))}, maxFiles+1)
		},
		"task not found":   func(m *wire.Message) { m.TaskID = "absent" },
		"takes no message": func(m *wire.Message) { m.TaskID = send(t, caller, saying("done")).ID },
	} {
		request := saying("hello")
		spoil(request.Message)
		_, err := caller.SendMessage(ctx, nil, request)
		wantError(t, err, reason)
	}

	var asking wire.TaskID
	again := func() *wire.SendMessageRequest {
		request := saying("More? " + askMark)
		request.Message.TaskID = asking
		return request
	}
	for range maxRounds {
		asking = send(t, caller, again()).ID
	}
	_, err := caller.SendMessage(ctx, nil, again())
	wantError(t, err, "at most 20 messages")

	for range maxRunning {
		send(t, caller, saying("hang"))
	}
	_, err = caller.SendMessage(ctx, nil, saying("one more"))
	wantError(t, err, "200 of your tasks are running")
	bob := s.caller("bob")
	send(t, bob, saying("another peer is not held up"))

	flooder, err := findPeer(s.db.Read(ctx), "bob")
	rig.Must(t, err)
	s.quotaOf(flooder).bytes.AllowN(time.Now(), dailyBytes-1<<20)
	_, err = bob.SendMessage(ctx, nil, saying(strings.Repeat("x", 8<<20)))
	if err == nil { // the refusal may come while the request is still being written, and break the connection
		t.Error("a peer past its daily bytes was served")
	}
}

// stalled is the connection of a peer that asks, and does not read the answer.
type stalled struct {
	*httptest.ResponseRecorder
	wrote chan<- int
	until <-chan struct{}
}

func (s stalled) Write(p []byte) (int, error) {
	s.wrote <- len(p)
	<-s.until
	return 0, net.ErrClosed
}

func TestAPeerThatDoesNotReadItsAnswersHoldsBoundedMemory(t *testing.T) {
	s := newSite(t, storetest.Open(t), func(context.Context, *gateway.Turn) (chat.Reply, error) {
		return chat.Reply{Text: strings.Repeat("x", 1<<20)}, nil
	})
	secret := s.secret("ann")
	caller := a2aclient.NewJSONRPCTransport(s.url+"/a2a", &http.Client{Transport: s.overHTTP(secret)})
	id := send(t, caller, saying("hello")).ID
	ctx, hangUp := context.WithCancel(t.Context())
	var open sync.WaitGroup
	wrote, held := make(chan int, 1000), 0
	for range maxHeld>>20 + 10 {
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, s.url+"/a2a", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"`+string(id)+`"}}`))
		r.Header = http.Header{"Authorization": {"Bearer " + secret}, "A2a-Version": {"1.0"}}
		open.Go(func() { s.handler.ServeHTTP(stalled{httptest.NewRecorder(), wrote, ctx.Done()}, r) })
		held += <-wrote
	}
	if hangUp(); held < maxHeld/2 || held > maxHeld+2<<20 {
		t.Errorf("%d MB are held", held>>20)
	}
	open.Wait()
	rig.Eventually(t, "it is served again", func() bool {
		_, err := caller.GetTask(t.Context(), nil, &wire.GetTaskRequest{ID: id})
		return err == nil
	})
}

func TestOnlyAPeersCurrentTokenOpensTheEndpointAndItOpensNothingElse(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	replaced, revoked, current := s.secret("ann"), s.secret("bob"), s.secret("ann")
	_, err := s.untrust(t.Context(), "bob")
	rig.Must(t, err)
	for _, token := range []string{"", "guess", replaced, revoked} {
		_, err := a2aclient.NewJSONRPCTransport(s.url+"/a2a", &http.Client{Transport: s.overHTTP(token)}).SendMessage(t.Context(), nil, saying("hello"))
		wantError(t, err, "401")
	}
	response, err := (&http.Client{Transport: s.overHTTP(current)}).Get(s.url + "/cli/v1/a2a/peers")
	if wantError(t, err, "401"); err == nil {
		response.Body.Close()
	}
}

func TestARefusedMessageLeavesNoFilesBehind(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	caller, request := s.caller("ann"), saying("hello")
	request.Message.Parts = append(request.Message.Parts, wire.NewRawPart([]byte("x")))
	send(t, caller, request)
	rig.Must(t, s.prune(t.Context(), time.Now().Add(time.Hour)))
	_, err := caller.SendMessage(t.Context(), nil, request)
	wantError(t, err, "no longer kept")
	if left, _ := filepath.Glob(filepath.Join(s.Gateway.Spaces.Top, "*", "a2a", "*")); len(left) > 0 {
		t.Errorf("no task will ever delete %v", left)
	}
}

func TestUntrustWorksWhileATaskOfThePeerEnds(t *testing.T) {
	db := storetest.OpenURL(t, storetest.PostgresURL(t))
	s := newSite(t, db, echo)
	id, untrusted := send(t, s.caller("ann"), saying("hang")).ID, make(chan error, 1)
	rig.Must(t, db.Write(t.Context(), func(tx *store.Tx) error {
		ending, err := lockTask(tx, string(id))
		rig.Must(t, err)
		go func() {
			_, err := s.untrust(t.Context(), "ann")
			untrusted <- err
		}()
		rig.Eventually(t, "untrust waits for the task", func() bool {
			waits, _ := store.One(db.Read(t.Context()), store.Column[bool],
				`SELECT EXISTS (SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')`)
			return waits
		})
		return s.setState(tx, ending, wire.TaskStateCompleted, "")
	}))
	rig.Must(t, <-untrusted)
}

func TestADatabaseErrorIsNotTakenForALossOfTrust(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	caller := s.caller("ann")
	ann, err := findPeer(s.db.Read(t.Context()), "ann")
	rig.Must(t, err)
	_, err = s.db.Exec(t.Context(), `UPDATE a2a_peers SET route = 'damaged'`)
	rig.Must(t, err)

	_, err = caller.SendMessage(t.Context(), nil, saying("hello"))
	if err == nil || isRefusal(err) {
		t.Errorf("at the check of its token, the peer is told %v", err)
	}
	_, err = handler{Feature: s.Feature, caller: ann}.SendMessage(t.Context(), saying("hello"))
	if !errors.Is(err, wire.ErrInternalError) {
		t.Errorf("past that check, the peer is told %v", err)
	}
}

func TestAnAliasIsMeasuredInLettersOfAnyScript(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		s := newSite(t, db, echo)
		for _, letters := range []string{"ab", "Жя", "𠮷𠮟", "कि"} {
			longest := strings.Repeat(letters, maxAlias/2)
			_, err := s.run(request{Action: "token", Peer: longest + "x"})
			wantError(t, err, "at most 32")
			for _, action := range []string{"token", "untrust"} {
				_, err = s.run(request{Action: action, Peer: longest})
				rig.Must(t, err)
			}
		}
	})
}
