package a2a

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// trustOdd trusts an agent "odd", whose card names another host, and whose endpoint is the handler.
func (s *site) trustOdd(endpoint func(w http.ResponseWriter, r *http.Request, body string)) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"capabilities":{"streaming":true},
				"supportedInterfaces":[{"url":"http://127.0.0.1:1/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		endpoint(w, r, string(body))
	}))
	s.t.Cleanup(server.Close)
	_, err := s.trust(s.t.Context(), "odd", server.URL)
	rig.Must(s.t, err)
}

func emit(w http.ResponseWriter, result string) error {
	_, err := fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":\"1\",\"result\":%s}\n\n", result)
	w.(http.Flusher).Flush()
	return err
}

const working = `{"id":"t","contextId":"c","status":{"state":"TASK_STATE_WORKING"},"artifacts":[null,{"artifactId":"a","parts":[null]}]}`

func TestAPeerThatMisbehavesGetsABoundedAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		endpoint     func(http.ResponseWriter, *http.Request, string)
		timeout      int
		state, error string
	}{
		"hangs": {func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() }, 1, submitted, "no answer within 1s"},
		"floods": {func(w http.ResponseWriter, _ *http.Request, _ string) {
			chunk := `{"artifactUpdate":{"taskId":"t","append":true,"artifact":{"artifactId":"a","parts":[{"text":"` + strings.Repeat("x", 1<<18) + `"}]}}}`
			for err := emit(w, `{"task":`+working+`}`); err == nil; {
				err = emit(w, chunk)
			}
		}, 600, failed, "odd sent more than 64 MB"},
		"sends too many files": {func(w http.ResponseWriter, _ *http.Request, _ string) {
			_ = emit(w, `{"message":{"parts":[`+strings.Repeat(`{"raw":"eA=="},`, maxFiles)+`{"raw":"eA=="}]}}`)
		}, 600, failed, "files may be at most"},
		"babbles": {func(w http.ResponseWriter, _ *http.Request, _ string) { _ = emit(w, `{"what":1}`) }, 600, interrupted, "unknown event"},
		"redirects": {func(w http.ResponseWriter, r *http.Request, _ string) {
			http.Redirect(w, r, "http://127.0.0.1:1/", http.StatusTemporaryRedirect)
		}, 600, failed, "HTTP 307"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, storetest.Open(t), echo)
			s.trustOdd(c.endpoint)
			got, err := s.run(request{Action: "submit", Peer: "odd", Message: "hello", Timeout: c.timeout})
			if err != nil || got.State != c.state || !strings.Contains(got.Error, c.error) || len(got.Content) > 200<<10 {
				t.Errorf("%s, %q, %d bytes of output, %v", got.State, got.Error, len(got.Content), err)
			}
		})
	}
}

func TestAMessageIsNeverSentTwiceToAnAgentThatWouldRunItTwice(t *testing.T) {
	for _, listed := range []bool{true, false} {
		s := newSite(t, storetest.Open(t), echo)
		var sent atomic.Pointer[string]
		s.trustOdd(func(w http.ResponseWriter, _ *http.Request, body string) {
			switch _, id, _ := strings.Cut(body, `"messageId":"`); {
			case id != "":
				if sent.Swap(new(id[:strings.Index(id, `"`)])) != nil {
					t.Error("the message came twice")
				}
				panic(http.ErrAbortHandler)
			case strings.Contains(body, "ListTasks") && listed:
				fmt.Fprintf(w, `{"result":{"tasks":[{"id":"t","status":{"state":"TASK_STATE_WORKING"},"history":[{"messageId":%q}]}]}}`, *sent.Load())
			case strings.Contains(body, "ListTasks"):
				fmt.Fprint(w, `{"error":{"code":-32601,"message":"no such method"}}`)
			default:
				_ = emit(w, `{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED","message":{"parts":[{"text":"done"}]}}}}`)
			}
		})
		got, err := s.run(request{Action: "submit", Peer: "odd", Message: "hello"})
		if err != nil || got.State != interrupted {
			t.Fatalf("%+v, %v", got, err)
		}
		got, err = s.run(request{Action: "resume", Peer: "odd", TaskID: got.TaskID})
		if err != nil || listed && got.Content != "done" || !listed && got.Error != errUnsure.Error() {
			t.Errorf("listed %v: %+v, %v", listed, got, err)
		}
	}
}

// cutter breaks a response at its first write.
type cutter struct{ http.ResponseWriter }

func (cutter) Write([]byte) (int, error) { panic(http.ErrAbortHandler) }
func (cutter) Flush()                    {}

func TestAnAnswerLostOnTheWayFromClawIsFetchedWithoutASecondTask(t *testing.T) {
	storetest.Both(t, func(t *testing.T, db *store.DB) {
		here, there := newSite(t, db, echo), newSite(t, storetest.Open(t), echo)
		var sends atomic.Int32
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && sends.Add(1) == 1 {
				w = cutter{w}
			}
			there.handler.ServeHTTP(w, r)
		}))
		defer front.Close()
		_, err := here.trust(t.Context(), "there", front.URL+" "+there.secret("here"))
		rig.Must(t, err)
		got, err := here.run(request{Action: "submit", Peer: "there", Message: "hello"})
		rig.Must(t, err)
		got, err = here.run(request{Action: "resume", Peer: "there", TaskID: got.TaskID})
		tasks, _ := store.One(there.db.Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM a2a_tasks`)
		if got.Content != "hello" || tasks != 1 || sends.Load() != 2 {
			t.Errorf("%+v, %v, with %d tasks there from %d requests", got, err, tasks, sends.Load())
		}
	})
}

func TestDataAndLinksInAResultDoNotRunIntoItsText(t *testing.T) {
	s := newSite(t, storetest.Open(t), echo)
	s.trustOdd(func(w http.ResponseWriter, _ *http.Request, _ string) {
		_ = emit(w, `{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"artifactId":"a","parts":`+
			`[{"text":"It is "},{"text":"4"},{"data":2},{"url":"http://example.com/x"},{"text":"More."}]}]}}`)
	})
	if got, err := s.run(request{Action: "submit", Peer: "odd", Message: "hello"}); got.Content != "It is 4\n2\n[file: http://example.com/x]\nMore." {
		t.Errorf("%q, %v", got.Content, err)
	}
}

func FuzzACardNamesNoOtherHost(f *testing.F) {
	for _, endpoint := range []string{"/rpc", "https://user:secret@other.example/rpc?x#y", "//other.example", "http:other.example", "http:////other.example", ""} {
		f.Add(`{"supportedInterfaces":[{"url":"` + endpoint + `","protocolBinding":"JSONRPC","protocolVersion":"1.0"}],"capabilities":{"extensions":[{"uri":"` + onceURI + `"}]}}`)
	}
	at := &url.URL{Scheme: "https", Host: "agent.example", Path: "/card.json"}
	f.Fuzz(func(t *testing.T, body string) {
		offered, err := parseCard(at, strings.NewReader(body))
		if err != nil {
			return
		}
		if endpoint, err := url.Parse(offered.Endpoint); err != nil || endpoint.Scheme != at.Scheme || endpoint.Host != at.Host || endpoint.User != nil {
			t.Fatalf("the agent would be called at %q", offered.Endpoint)
		}
	})
}
