package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
)

func TestPipedConsoleAnswersEachLineAndEnds(t *testing.T) {
	t.Parallel()
	g := rig.New(t, free(newModel(t, obedient)))
	got := g.Run("\ufeffone\r\n\r\ncall write {\"path\":\"a.txt\",\"content\":\"hi\"}\n/stauts\n/etc/hosts is empty")
	want := "echo: one\nresult: Wrote 2 bytes to a.txt\nUnknown command /stauts. Did you mean /status? /help lists them all.\necho: /etc/hosts is empty\n"
	if got.Out != want || got.Code != 0 {
		t.Fatalf("got %+v, want %q", got, want)
	}
	if content, _ := os.ReadFile(filepath.Join(g.Workspace(), "a.txt")); string(content) != "hi" {
		t.Fatalf("a.txt holds %q", content)
	}
}

func TestSendPrintsTheEventsOfOneAnswer(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	result := g.Run("", "send", "hello")
	events := result.Events(t)
	if result.Code != 0 || len(events) != 3 || events[0]["event"] != "session_created" || events[1]["content"] != "echo: hello" ||
		events[2]["event"] != "complete" || events[2]["success"] != true || events[2]["mode"] != "main" {
		t.Fatalf("got %+v", result)
	}
	rig.Contains(t, g.Ask("status"), "Claw Agent v", "Uptime: ", "Session Status\n  Messages: 2\n  Tokens: ", "Compaction Health\n  LLM: available")
	rig.Contains(t, g.Run("two\nexit\nthree\n").Out, "echo: two\nGoodbye!\n")
	rig.Contains(t, g.Ask("still there?"), "echo: still there?")
	g.Stop()
}

func TestHalfAToolCallIsNeitherRunNorSentAgain(t *testing.T) {
	t.Parallel()
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if said(r) == "write it" {
			return modeltest.Reply{Calls: []modeltest.Call{{ID: "toolu_half", Name: "write", Args: `{"path":"half.txt","content":"x"}`}}, Break: modeltest.ErrorEvent}
		}
		return obedient(r)
	})
	g := rig.Start(t, model.Config("main", "anthropic"))
	rig.Contains(t, strings.ToLower(g.Ask("write it")), "overloaded")
	rig.Contains(t, g.Ask("hi"), "echo: hi")
	rig.Lacks(t, lastBody(model), "toolu_half", "half.txt", "tool_result")
	if _, err := os.Stat(filepath.Join(g.Workspace(), "half.txt")); err == nil {
		t.Fatal("the half call was run")
	}
}

func TestRequestsOnlyGrowAtTheirEnd(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	tg, config := withTelegram(t)
	g := rig.Start(t, free(model)+config)
	then := time.Now().Add(-5 * time.Minute)
	tg.Post(tgOwner, tgOwner, telegramtest.Object{"text": "one", "date": then.Unix()})
	heard(t, tg, tgOwner)
	g.Stop()
	g.Start()
	tg.Say(tgOwner, "two")
	heard(t, tg, tgOwner)
	var bodies [2]struct {
		Tools    json.RawMessage
		Messages []json.RawMessage
	}
	for i := range bodies {
		rig.Must(t, json.Unmarshal(model.Requests()[i].Body, &bodies[i]))
	}
	if !reflect.DeepEqual(bodies[0].Tools, bodies[1].Tools) || !reflect.DeepEqual(bodies[0].Messages, bodies[1].Messages[:len(bodies[0].Messages)]) {
		t.Fatalf("the start changed:\n%s\n%s", model.Requests()[0].Body, model.Requests()[1].Body)
	}
	rig.Contains(t, model.Requests()[0].LastUserText(), then.In(rig.Zone()).Format("2006-01-02 15:04"))
}

func TestStopEndsAllOfOneUsersWorkAndNobodyElses(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if said(r) == "slow" && len(r.LastResults()) == 0 {
			return modeltest.Reply{Text: "about to write", Gate: release, Calls: []modeltest.Call{{Name: "write", Args: `{"path":"late.txt","content":"x"}`}}}
		}
		return obedient(r)
	})
	g := rig.Start(t, free(model))
	first, second := rig.Open(t, g.Owner(), url.Values{"session_id": {"a"}}), rig.Open(t, g.Owner(), url.Values{"session_id": {"b"}})
	other := rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
	slow, hung, others := first.Send("slow"), second.Send("hang"), other.Send("slow")
	rig.Eventually(t, "all three are with the model", func() bool { return len(model.Requests()) == 3 })
	queued := first.Send("queued")
	rig.Contains(t, first.Ask("/status"), "Session Status")

	if got := first.Ask("Stop"); got != "Stopped all agent tasks for user Alice" {
		t.Fatalf("got %q", got)
	}
	if got := first.Answer(slow) + first.Answer(queued) + second.Answer(hung); got != "" {
		t.Fatalf("stopped work answered %q", got)
	}
	close(release)
	rig.Contains(t, other.Answer(others), "result: Wrote")
	rig.Contains(t, first.Ask("stop"), "echo: stop")
	rig.Lacks(t, lastBody(model), "queued")
	if _, err := os.Stat(filepath.Join(g.Workspace(), "late.txt")); err == nil {
		t.Fatal("a pending call was run")
	}
}

func TestAFurtherMessageJoinsTheRunningTurn(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := modeltest.New(t, modeltest.Replies(
		modeltest.Reply{Text: "Looking.", Gate: release, Calls: []modeltest.Call{{Name: "read", Args: `{"path":"."}`}, {Name: "nothing"}, {Name: "read", Args: `{"path":`}}},
		modeltest.Text("Both done.")))
	conversation := rig.Open(t, rig.Start(t, free(model)).Owner(), nil)
	first := conversation.Send("look")
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	second := conversation.Send("and this too")
	conversation.Ask("/help") // it is answered after the one before it is stored
	close(release)
	if got := conversation.Answer(first) + conversation.Answer(second); got != "Looking.\n\nBoth done." || len(model.Requests()) != 2 {
		t.Fatalf("got %q in %d requests", got, len(model.Requests()))
	}
	rig.Contains(t, lastBody(model), "and this too", "there is no tool", "not a JSON object")
}

func TestClearCancelsTheTurnAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, "[server]\nlog_level = \"debug\"\n"+free(model))
	conversation := rig.Open(t, g.Owner(), nil)
	conversation.Ask("my-private-words")
	netAwaitEmpty(t, g, "outbox") // a reply stays there until its delivery is recorded, whatever is cleared
	conversation.Send("hang")
	rig.Eventually(t, "the model hangs", func() bool { return len(model.Requests()) == 2 })
	rig.Contains(t, conversation.Ask("/RESET"), "Session cleared.")
	conversation.Ask("fresh")
	rig.Lacks(t, lastBody(model), "my-private-words", `\nhang`)
	files, _ := filepath.Glob(filepath.Join(g.Home, "claw.db*"))
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil || bytes.Contains(content, []byte("my-private-words")) {
			t.Fatalf("%s still holds it (%v)", file, err)
		}
	}
	rig.Lacks(t, g.Log.String(), "my-private-words", "fresh", "stand-in-key")
}

func TestLoopbackProvesNothing(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	for _, c := range []struct {
		header, value string
		want          int
	}{{"Accept", "*/*", 401}, {"X-Forwarded-For", "127.0.0.1", 401}, {"Authorization", "Bearer claw_guess", 401}, {"Host", "evil.example", 421}} {
		for _, path := range []string{"/cli/v1/ws", "/cli/v1/me"} {
			if got := webRequest(t, "GET", g.URL+path, "", http.Header{c.header: {c.value}}).status; got != c.want {
				t.Errorf("%s with %s: %d", path, c.header, got)
			}
		}
	}
}

func TestTheOwnerIsNeverLockedOutAtHome(t *testing.T) {
	t.Parallel()
	config := free(newModel(t, obedient))
	g := rig.Start(t, config)
	credentials := filepath.Join(g.Home, "credentials.json")
	for name, damage := range map[string]func(){
		"missing": func() { rig.Must(t, os.Remove(credentials)) },
		"garbled": func() { rig.Must(t, os.WriteFile(credentials, []byte("{"), 0o600)) },
		"revoked": func() {
			_, err := g.DB().Exec(t.Context(), `DELETE FROM tokens WHERE kind <> $1`, "")
			rig.Must(t, err)
		},
		"moved": func() {
			g.Stop()
			g.URL = fmt.Sprintf("http://127.0.0.1:%d", rig.FreePort(t))
			g.Configure(config)
			g.Start()
		},
	} {
		damage()
		rig.Contains(t, g.Run("", "send", name).Out, "echo: "+name)
	}
}
