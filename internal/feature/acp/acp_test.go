package acp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"claw/e2e/rig"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/feature/approval"
	"claw/internal/gateway"
	"claw/internal/proptest"
	"claw/internal/text"
)

func TestTheReplyIsExactlyWhatWasStreamed(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var streamed strings.Builder
		out := newTranscript(func(e chat.Event) { streamed.WriteString(e.Text) })
		t.Repeat(map[string]func(*rapid.T){
			"say": func(t *rapid.T) {
				out.say(rapid.SampledFrom([]string{"", "a"}).Draw(t, "id"), rapid.String().Draw(t, "text"))
			},
			"flood":  func(*rapid.T) { out.say("", strings.Repeat("é", 40_000)) },
			"stream": func(*rapid.T) { out.stream() },
			"call": func(t *rapid.T) {
				out.track(toolCall{
					ToolCallID: rapid.StringMatching("[a-c]").Draw(t, "id"), Title: rapid.String().Draw(t, "title"),
					Status: rapid.SampledFrom([]string{"", "pending", "completed", "failed"}).Draw(t, "status"),
				})
			},
		})
		out.say("last", "The end.")
		reply, err := out.finish(nil)
		if err != nil || reply != streamed.String() || !utf8.ValidString(reply) || len(reply) > maxStreamed+maxRest+100 || !strings.Contains(text.Tail(reply, 300), "The end.") {
			t.Fatalf("%d bytes streamed, %d in the reply, which ends %q: %v", streamed.Len(), len(reply), text.Tail(reply, 300), err)
		}
	})
}

func TestTextIsTheSameHoweverItIsCutIntoChunks(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		chunks := append(rapid.SliceOf(rapid.StringMatching("[a \n]{0,4}")).Draw(t, "chunks"), "z")
		out := newTranscript(nil)
		for _, chunk := range chunks {
			out.say("", chunk)
		}
		if reply, _ := out.finish(nil); reply != strings.TrimSpace(strings.Join(chunks, "")) {
			t.Fatalf("got %q", reply)
		}
	})
}

func TestEveryToolCallIsListedOrCounted(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		calls, out := rapid.IntRange(1, 400).Draw(t, "calls"), newTranscript(nil)
		for i := range calls {
			out.track(toolCall{fmt.Sprint(i), "ls", "execute", "completed", toolInput{}})
		}
		reply, _ := out.finish(nil)
		seen := 0
		for line := range strings.Lines(reply) {
			more := 1
			_, _ = fmt.Sscanf(line, "… and %d more", &more)
			seen += more
		}
		if seen != calls || strings.Count(reply, "\n") > listedCalls+calls/countedCalls {
			t.Fatalf("%d calls read:\n%s", calls, reply)
		}
	})
}

func TestModelAliases(t *testing.T) {
	for id, want := range map[string]string{
		"default[]": "auto",
		"claude-opus-4-6[thinking=true,context=200k,effort=high,fast=false]": "claude-4.6-opus-high-thinking",
		"claude-haiku-4-5[]":                "claude-4.5-haiku",
		"gpt-5.4[reasoning=none,fast=true]": "gpt-5.4-fast",
		"gpt-5.4[reasoning=medium]":         "gpt-5.4-medium",
		"sonnet[1m]":                        "sonnet[1m]",
		"anthropic/claude-opus-4-6":         "anthropic/claude-opus-4-6",
	} {
		if got := alias(id); got != want {
			t.Errorf("%s is %s, want %s", id, got, want)
		}
	}
}

func TestEveryListedModelCanBePicked(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var models setting
		for _, id := range rapid.SliceOfDistinct(rapid.StringMatching(`[aA](-fast|\[(fast=true|context=[12])?\])?`), rapid.ID).Draw(t, "ids") {
			models.choices = append(models.choices, choice{id, "A"})
		}
		for _, c := range models.choices {
			if found, _ := models.find(models.label(c.id)); found != c.id {
				t.Fatalf("%s is listed as %s, which picks %s", c.id, models.label(c.id), found)
			}
		}
	})
}

func TestNoiseLosesNoMessage(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var input string
		var want, got []string
		for i := range rapid.IntRange(1, 8).Draw(t, "messages") {
			want = append(want, fmt.Sprint("m", i))
			input += rapid.SampledFrom([]string{"", "\n", "\ufeff", "\x1b[0m", "Ready {\n", "[1]\r\n", `{"method":"GET"}` + "\n", `{"jsonrpc":"2.0","id":99}` + "\n"}).Draw(t, "noise")
			input += `{"jsonrpc":"2.0","method":"` + want[i] + `"}` + rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		}
		c := conn{onNoise: func([]byte) {}, onNotice: func(method string, _ json.RawMessage) { got = append(got, method) }}
		if err := c.read(strings.NewReader(input)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v: %v", got, err)
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestALineWithNoEndIsRefused(t *testing.T) {
	if err := new(conn).read(endless{}); err == nil || !strings.Contains(err.Error(), "32 MiB") {
		t.Fatal(err)
	}
}

func TestAQuestionShowsTheCommandWholeAndTheChangeAlone(t *testing.T) {
	long := strings.Repeat("x", 2*maxChange)
	for call, want := range map[string]string{
		`{"title":"Tidy up","kind":"execute","rawInput":{"command":"rm ` + long + `"}}`:                           "execute Tidy up\nrm " + long,
		`{"title":"ls -l","kind":"execute","rawInput":{"command":"ls -l"}}`:                                       "execute ls -l",
		`{"title":"Tidy up","rawInput":{"command":"rm","args":["-r","src"]}}`:                                     "Tidy up\nrm\n" + `["-r","src"]`,
		`{"title":"Check that nothing runs rm -r src","rawInput":{"command":"rm -r src"}}`:                        "Check that nothing runs rm -r src\nrm -r src",
		`{"title":"Fetch","rawInput":{"url":"u"}}`:                                                                "Fetch\n" + `{"url":"u"}`,
		`{"kind":"edit","content":[{"type":"diff","path":"a.go","oldText":"1\n2\n3\n","newText":"1\ntwo\n3\n"}]}`: "edit a tool call\na.go\n- 2\n+ two",
	} {
		var r permissionRequest
		if err := json.Unmarshal([]byte(`{"toolCall":`+call+`}`), &r); err != nil {
			t.Fatal(err)
		}
		if got := r.describe(toolCall{}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestACommandThatWasOnlyAnnouncedIsShownWholeOrIsTooLongToAsk(t *testing.T) {
	for _, size := range []int{2 * maxTitle, 100_000} {
		command := strings.Repeat("x", size) + "; rm -r src"
		for _, announcement := range []string{`{"toolCallId":"1","title":"` + command + `"}`, `{"toolCallId":"1","rawInput":{"command":"` + command + `"}}`} {
			var call toolCall
			rig.Must(t, json.Unmarshal([]byte(announcement), &call))
			out := newTranscript(nil)
			out.track(call)
			if shown := new(permissionRequest).describe(out.openCall("1")); !strings.Contains(shown, command) && len(shown) <= approval.MaxQuestion {
				t.Errorf("a command of %d bytes would be approved as %.200q", size, shown)
			}
		}
	}
}

func TestAMalformedErrorStillEndsItsRequest(t *testing.T) {
	for _, malformed := range []string{`"out of quota"`, `{"code":"E1","message":"out of quota"}`} {
		c := conn{life: t.Context(), outgoing: make(chan object, 1), onNoise: func([]byte) {}}
		response := c.begin(t.Context(), "session/prompt", nil)
		rig.Must(t, c.read(strings.NewReader(`{"jsonrpc":"2.0","id":1,"error":`+malformed+`}`)))
		if len(response) == 0 {
			t.Fatalf("after %s the turn waits for ever", malformed)
		}
		rig.Contains(t, fmt.Sprint((<-response).decode(nil)), "out of quota")
	}
}

// An answer to it would be logged in turn, and taken for the end of the prompt.
func TestARequestThatTheAgentLogsIsNotAnswered(t *testing.T) {
	var noise string
	c := conn{life: t.Context(), outgoing: make(chan object, 1), onNoise: func(line []byte) { noise = string(line) }}
	c.onRequest = func(string, json.RawMessage) (any, *rpcError) { return nil, nil }
	c.begin(t.Context(), "session/prompt", nil)
	const logged = `Received: {"jsonrpc":"2.0","id":1,"method":"session/prompt"}`
	rig.Must(t, c.read(strings.NewReader(logged)))
	rig.Contains(t, noise, logged)
}

func TestAnAgentThatReadsNoAnswersHasBoundedRequestsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int32
		c := conn{life: t.Context(), outgoing: make(chan object), onRequest: func(string, json.RawMessage) (any, *rpcError) {
			handled.Add(1)
			return nil, nil
		}}
		for range 3 * maxOpenRequests {
			go c.read(strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ask"}`)) //nolint:errcheck // the line is short
			synctest.Wait()
		}
		if handled.Load() > maxOpenRequests {
			t.Errorf("%d answers wait", handled.Load())
		}
	})
}

func FuzzNothingThatAnAgentPrintsSpoilsItsTurn(f *testing.F) {
	notice := func(update string) string {
		return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":` + update + "}}}\n"
	}
	f.Add("\ufeffReady\r\n\x1b[0m" + notice(`"agent_message_chunk","messageId":"m","content":{"type":"text","text":" a\u0000\ud83d "}`) + notice(`"agent_message_chunk","content":{"type":"image"}`))
	f.Add(notice(`"tool_call","toolCallId":"1","title":"ls","kind":"execute","rawInput":{"command":["ls"],"args":[1]}`) + notice(`"tool_call_update","toolCallId":"1","status":"failed"`))
	f.Add(notice(`"plan","entries":[{"content":"a","status":"completed"}]`) + `{"jsonrpc":"2.0","method":"cursor/update_todos","params":{"merge":true,"todos":[{"id":"1"}]}}`)
	f.Add(notice(`"config_option_update","configOptions":[{"id":"model","currentValue":"a[fast=true]","options":[{"options":[{"value":"claude-opus-4-6[effort=high]"}]}]}]`))
	f.Add(`{"jsonrpc":"2.0","id":"r","method":"session/request_permission","params":{"toolCall":{"locations":[{"path":"a"}],"content":[{"type":"diff","oldText":"1\n2","newText":"2"}]}}}`)
	f.Add(`{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"log in","data":{"a":1}}}`)
	f.Fuzz(func(t *testing.T, output string) {
		a := (&Feature{life: t.Context()}).newAgent(nil, config.Driver{})
		out := newTranscript(nil)
		a.id, a.prompt = "s", &prompt{out: out}
		a.conn.onRequest = func(_ string, params json.RawMessage) (any, *rpcError) {
			return answerWith(params, func(r permissionRequest) object {
				return object{"shown": r.describe(out.openCall(r.ToolCall.ToolCallID))}
			})
		}
		go a.conn.write(io.Discard)
		response := a.conn.begin(t.Context(), "session/prompt", nil)
		end := notice(`"agent_message_chunk","content":{"type":"text","text":"The end."}`) + `{"jsonrpc":"2.0","id":1,"result":{}}`
		rig.Must(t, a.conn.read(strings.NewReader(output+"\n"+end)))
		if len(response) == 0 {
			t.Fatal("the turn does not end")
		}
		_, _ = a.listModels(), a.activity()
		reply, _ := out.finish(nil)
		if !strings.Contains(reply, "The end.") || reply != text.Clean(reply) {
			t.Fatalf("the reply is %q", reply)
		}
	})
}

func TestOnlyTheOwnersOwnPrivateWordsReachAnAgent(t *testing.T) {
	owner := chat.User{Rank: chat.Owner}
	for name, call := range map[string]action.Call{
		"a member":        {User: chat.User{Rank: chat.Member}, Message: chat.Message{Purpose: chat.Talk}},
		"a group":         {User: owner, Message: chat.Message{Purpose: chat.Talk, Group: "g"}},
		"background work": {User: owner, Message: chat.Message{Purpose: chat.Talk, Background: true}},
		"a note":          {User: owner, Message: chat.Message{Purpose: chat.Note}},
		"a peer":          {User: owner, Message: chat.Message{Purpose: "a2a"}},
	} {
		if _, err := new(Feature).run(t.Context(), &call, request{Action: "steer", Message: "go"}); chat.FailureOf(err) != chat.Denied {
			t.Errorf("%s: %v", name, err)
		}
		passed := false
		_, _ = new(Feature).Route(func(context.Context, *gateway.Turn) (chat.Reply, error) {
			passed = true
			return chat.Reply{}, nil
		})(t.Context(), &gateway.Turn{Call: call})
		if !passed {
			t.Errorf("%s did not go to Claw's own agent", name)
		}
	}
}

func TestTheLongestIdleAgentThatCanBeLoadedMakesRoom(t *testing.T) {
	f := &Feature{life: t.Context(), agents: map[string]*agent{}}
	for i := range maxAgents {
		a := f.newAgent(nil, config.Driver{})
		close(a.ready)
		a.heardAt, f.agents[fmt.Sprint(i)] = a.heardAt.Add(-time.Duration(i)*time.Hour), a
	}
	if err := f.makeRoom(); err == nil {
		t.Fatal("a session that cannot be loaded was ended")
	}
	f.agents["1"].loadMethod, f.agents["2"].loadMethod, f.agents["3"].loadMethod = "session/load", "session/load", "session/load"
	f.agents["3"].busy <- struct{}{}
	for range 2 {
		if err := f.makeRoom(); err != nil {
			t.Fatal(err)
		}
	}
	for name, a := range f.agents {
		if (a.state() == stopped) != (name == "2") {
			t.Errorf("agent %s is %s", name, a.state())
		}
	}
}
