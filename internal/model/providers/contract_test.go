package providers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/model"
	"claw/internal/model/modeltest"
)

func TestToolLoopKeepsReasoningOutOfTheTextAndGivesItBack(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s, p := standIn(t, api, modeltest.Replies(
			modeltest.Reply{Reasoning: "secret plan", Text: "Looking.", Signed: true, Calls: []modeltest.Call{{Name: "read", Args: `{"path":"é.txt"}`}, {Name: "read"}}},
			modeltest.Text("Done."),
		))
		question := user("Read <both> & tell")
		first, streamed, err := ask(t, p, question)
		must(t, err)
		m := first.Message
		if streamed != "Looking." || m.Text != streamed || len(m.Calls) != 2 || m.Calls[0].Args != `{"path":"é.txt"}` || m.Calls[1].Args != "{}" || m.Origin != p.Origin() {
			t.Fatalf("streamed %q, message %+v", streamed, m)
		}
		answer := results(m, "contents")
		answer.Results[1].Failed = true
		second, _, err := ask(t, p, question, m, answer)
		must(t, err)
		got := s.Requests()[1]
		if got.System != "Be brief." || len(got.Tools) != 1 || got.MaxTokens != 1000 || got.LastUserText() != question.Text || got.Messages[1].Text != "Looking." {
			t.Errorf("request %s", got.Body)
		}
		if r := got.LastResults(); len(r) != 2 || r[0].Text != "contents" || r[0].Failed || !r[1].Failed {
			t.Errorf("results %+v", r)
		}
		if got.Messages[1].Reasoning == "" {
			t.Errorf("no reasoning in %s", got.Body)
		}
		if sum := first.Usage.Plus(second.Usage); sum != s.Usage() || sum.Output == 0 {
			t.Errorf("usage %+v, but the server reported %+v", sum, s.Usage())
		}
	})
}

func TestTextStreamsBeforeTheAnswerEnds(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		gate := make(chan struct{}, 1)
		gate <- struct{}{}
		_, p := standIn(t, api, modeltest.Replies(modeltest.Reply{Text: "one two three", Gate: gate}))
		var pieces []string
		_, err := p.Stream(t.Context(), request(user("count")), func(piece string) {
			pieces = append(pieces, piece)
			gate <- struct{}{} // the next word is sent only once this one has arrived
		})
		if must(t, err); !slices.Equal(pieces, []string{"one ", "two ", "three"}) {
			t.Errorf("pieces %q", pieces)
		}
	})
}

func TestABrokenStreamIsAFailureAndYieldsNoCall(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, how := range []modeltest.Break{modeltest.Cut, modeltest.EndEarly, modeltest.ErrorEvent} {
			for _, calls := range [][]modeltest.Call{nil, {{Name: "read", Args: `{"path":"a"}`}}} {
				s, p := standIn(t, api, modeltest.Replies(modeltest.Reply{Reasoning: "a thought", Text: "Half", Calls: calls, Break: how}))
				resp, streamed, err := ask(t, p, user("hi"))
				if e := failure(t, err); e.Class != model.Overloaded || e.Unbilled || resp.Message != nil || streamed != "Half" || resp.Usage != s.Usage() {
					t.Errorf("break %d: %+v, %+v, streamed %q", how, e, resp, streamed)
				}
				if resp.Unseen < len("a thought") {
					t.Errorf("break %d: the reasoning would not be charged", how)
				}
				if how == modeltest.ErrorEvent && strings.Contains(err.Error(), "broke off") {
					t.Errorf("the server's own report was lost: %v", err)
				}
			}
		}
	})
}

func TestATruncatedAnswerHasNoCalls(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		_, p := standIn(t, api, modeltest.Replies(modeltest.Reply{Reasoning: "hm", Text: "I will", Calls: []modeltest.Call{{Name: "read"}}, Truncated: true}, modeltest.Text("ok")))
		resp, _, err := ask(t, p, user("hi"))
		if must(t, err); !resp.Truncated || resp.Message.Calls != nil || resp.Message.Text != "I will" {
			t.Fatalf("%+v", resp.Message)
		}
		_, _, err = ask(t, p, user("hi"), resp.Message, user("go on"))
		must(t, err)
	})
}

func TestRefusalsAreClassedAndCostNothing(t *testing.T) {
	classes := map[int]model.Class{
		400: model.BadRequest, 401: model.Auth, 402: model.Billing, 403: model.Auth, 404: model.BadRequest,
		413: model.Overflow, 429: model.RateLimit, 500: model.Overloaded, 504: model.Timeout, 529: model.Overloaded,
	}
	eachAPI(t, func(t *testing.T, api string) {
		for status, class := range classes {
			_, p := standIn(t, api, modeltest.Replies(modeltest.Reply{Status: status, Error: "two\nlines", RetryAfter: 90 * time.Second}))
			_, _, err := ask(t, p, user("hi"))
			if e := failure(t, err); e.Class != class || e.Status != status || !e.Unbilled || e.RetryAfter != 90*time.Second || !strings.Contains(e.Error(), "two lines") {
				t.Errorf("%d: %+v", status, *e)
			}
		}
	})
}

func TestAWrongKeyAndAServerThatIsDownEachGiveOneClearLine(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s := modeltest.New(t)
		p := chainOf(t, strings.Replace(s.Config("main", api), "stand-in-key", "sk-very-secret", 1)).Get("main")
		_, _, err := ask(t, p, user("hi"))
		want := "main: the API key was refused: Incorrect API key provided: [key] (check api_key, or its environment variable)"
		if e := failure(t, err); e.Error() != want {
			t.Errorf("got %q", e)
		}
		down := closedPort(t)
		_, _, err = ask(t, chainOf(t, strings.Replace(s.Config("main", api), s.URL, down, 1)).Get("main"), user("hi"))
		if e := failure(t, err); e.Class != model.Unreachable || !e.Unbilled || !strings.HasPrefix(e.Error(), "main: cannot reach "+down+": ") {
			t.Errorf("got %+v", *e)
		}
	})
}

func TestAnAnthropicKeyOfNoWorkspaceIsExplainedAndWorksOnceOneIsNamed(t *testing.T) {
	s := modeltest.New(t, modeltest.Workspace("wrkspc_1"))
	_, _, err := ask(t, chainOf(t, s.Config("main", "anthropic")).Get("main"), user("hi"))
	if e := failure(t, err); e.Class != model.Auth || !strings.Contains(e.Hint, "workspace_id") {
		t.Errorf("%+v", *e)
	}
	_, _, err = ask(t, chainOf(t, s.Config("main", "anthropic")+`workspace_id = "wrkspc_1"`).Get("main"), user("hi"))
	must(t, err)
}

func TestAnOverflowTeachesTheRealWindow(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s := modeltest.New(t, modeltest.Window(2000))
		p := chainOf(t, strings.Replace(s.Config("main", api), "= 2000", "= 50000", 1)).Get("main")
		_, _, err := ask(t, p, user(strings.Repeat("word ", 2000)))
		want := 2000
		if api == "openai-responses" { // its refusal names no size
			want = 50000
		}
		if info := p.Info(t.Context()); model.ClassOf(err) != model.Overflow || info.Window != want || info.MaxOutput > want/4 {
			t.Errorf("%v; %+v", err, info)
		}
	})
}

func TestASilentServerTimesOut(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s := modeltest.New(t, modeltest.Replies(modeltest.Reply{Text: "I was about to", Hang: true}))
		_, _, err := ask(t, chainOf(t, s.Config("main", api)+`stall_timeout = "50ms"`).Get("main"), user("hi"))
		if e := failure(t, err); e.Class != model.Timeout || e.Unbilled {
			t.Errorf("%+v", *e)
		}
	})
}

func TestCancellingClosesTheConnection(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s, p := standIn(t, api, modeltest.Replies(modeltest.Reply{Text: "On and on", Hang: true}))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if _, err := p.Stream(ctx, request(user("hi")), func(string) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		<-s.Requests()[0].Context.Done()
	})
}

func TestAConnectionIsKeptAndAStaleOneFailsNoCall(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s, p := standIn(t, api)
		reused := 0
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) {
			if c.Reused {
				reused++
			}
		}})
		for i := range 40 {
			_, err := p.Stream(ctx, request(user("hi")), nil)
			if must(t, err); i%2 == 1 {
				s.DropConnections()
			}
		}
		if reused < 10 {
			t.Errorf("only %d calls reused a connection", reused)
		}
	})
}

func TestEachRequestRepeatsTheBytesOfTheOneBefore(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s, p := standIn(t, api, modeltest.Script(chatty))
		converse(t, p, 6)
		requests := s.Requests()
		for i := range requests[1:] {
			before := requests[i].Body
			if !bytes.HasPrefix(requests[i+1].Body, before[:bytes.LastIndex(before, []byte("],"))]) {
				t.Fatalf("request %d:\n%s\nthen:\n%s", i, before, requests[i+1].Body)
			}
		}
	})
}

func TestAnthropicReadsNineTenthsOfALongConversationFromItsCache(t *testing.T) {
	s, p := standIn(t, "anthropic", modeltest.Script(chatty), modeltest.Forget())
	converse(t, p, 50)
	u := s.Usage()
	share := float64(u.CacheRead) / float64(u.Prompt())
	if t.Logf("%.1f%% of %d", 100*share, u.Prompt()); share < 0.9 || u.CacheWrite == 0 {
		t.Errorf("usage %+v", u)
	}
}

func TestTheAnthropicStandInCachesOnlyByTheDocumentedRules(t *testing.T) {
	_, p := standIn(t, "anthropic")
	long := user(strings.Repeat("word ", 1000))
	for _, c := range []struct {
		name          string
		log           []*model.Message
		read, written bool
	}{
		{"under the minimum", []*model.Message{user("short")}, false, false},
		{"first sight", []*model.Message{long}, false, true},
		{"repeated", []*model.Message{long}, true, false},
		{"changed start", []*model.Message{user("x"), long}, false, true},
		{"past the look-back", append([]*model.Message{long}, slices.Repeat([]*model.Message{user("a")}, 20)...), false, true},
		{"within the look-back", append([]*model.Message{long}, slices.Repeat([]*model.Message{user("b")}, 19)...), true, true},
	} {
		resp, _, err := ask(t, p, c.log...)
		if must(t, err); resp.Usage.CacheRead > 0 != c.read || resp.Usage.CacheWrite > 0 != c.written {
			t.Errorf("%s: %+v", c.name, resp.Usage)
		}
	}
}

func TestOneLogServesManyCallsAndProvidersAtOnce(t *testing.T) {
	s := modeltest.New(t, modeltest.Script(chatty), modeltest.Forget())
	all := everyProvider(t, s)
	log := converse(t, all[0], 3)
	var calls sync.WaitGroup
	for i := range 64 {
		calls.Go(func() {
			if _, _, err := ask(t, all[i%len(all)], log...); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestImagesReachAModelThatSeesAndLeaveANoteForOneThatCannot(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s, p := standIn(t, api)
		call := &model.Message{Role: model.Assistant, Calls: []model.Call{{ID: "a", Name: "read"}}}
		log := []*model.Message{{Role: model.User, Images: []model.Image{pixel}}, call, results(call, "a picture")}
		log[2].Images = log[0].Images
		_, _, err := ask(t, p, log...)
		must(t, err)
		_, _, err = ask(t, chainOf(t, s.Config("main", api)+"vision = false").Get("main"), log...)
		must(t, err)
		seeing, blind := s.Requests()[0], s.Requests()[1]
		if images(seeing) != 2 || images(blind) != 0 || bytes.Count(blind.Body, []byte("cannot see")) != 2 {
			t.Errorf("%s\n%s", seeing.Body, blind.Body)
		}
	})
}

func TestAnImageThatTheServerRefusesDoesNotWedgeTheConversation(t *testing.T) {
	for refusal, stillSees := range map[string]bool{"image input is not supported": false, "Could not process image": true} {
		_, p := standIn(t, "openai", modeltest.Script(func(r modeltest.Request) modeltest.Reply {
			if images(r) > 0 {
				return modeltest.Reply{Status: 400, Error: refusal}
			}
			return modeltest.Text("ok")
		}))
		_, _, err := ask(t, p, &model.Message{Role: model.User, Images: []model.Image{pixel}}, user("hi"))
		if must(t, err); p.Info(t.Context()).Vision != stillSees {
			t.Errorf("after %q, Vision is %t", refusal, !stillSees)
		}
	}
}

func TestReasoningGoesBackOnlyToItsMaker(t *testing.T) {
	s := modeltest.New(t, modeltest.Script(chatty))
	chain := chainOf(t, s.Config("a", "openai")+s.Config("b", "anthropic"))
	_, _, err := ask(t, chain.Get("b"), converse(t, chain.Get("a"), 3)...)
	must(t, err)
	requests := s.Requests()
	if own, foreign := requests[len(requests)-2].Body, requests[len(requests)-1].Body; !bytes.Contains(own, []byte("ponder")) || bytes.Contains(foreign, []byte("ponder")) {
		t.Errorf("%s\n%s", own, foreign)
	}
}

func TestRejectedReasoningIsClassedAndCuredByStrippingIt(t *testing.T) {
	for _, api := range []string{"openai", "anthropic", "openai-responses", "gemini"} {
		s := modeltest.New(t, modeltest.Script(chatty))
		chain := chainOf(t, s.Config("a", api)+s.Config("b", api))
		log := converse(t, chain.Get("a"), 3)
		for i, m := range log { // as if the key now belonged to another account
			log[i] = m.Clone()
			log[i].Origin = chain.Get("b").Origin()
		}
		if _, _, err := ask(t, chain.Get("b"), log...); model.ClassOf(err) != model.BadReasoning {
			t.Errorf("%s: %v", api, err)
		}
		for i, m := range log {
			log[i] = m.WithoutReasoning()
		}
		_, _, err := ask(t, chain.Get("b"), log...)
		must(t, err)
	}
}

func TestAnthropicBindsThinkingToAllThatCameBefore(t *testing.T) {
	s := modeltest.New(t, modeltest.Script(chatty))
	p := chainOf(t, s.Config("main", "anthropic")).Get("main")
	log := converse(t, p, 2)
	log[0] = user("an edited question")
	if _, _, err := ask(t, p, log...); model.ClassOf(err) != model.BadReasoning || !strings.Contains(err.Error(), "different conversation") {
		t.Error(err)
	}
}

func TestOllamaChatsWithAModelThatTakesNoTools(t *testing.T) {
	s := modeltest.New(t)
	p := chainOf(t, s.Config("notools", "ollama")).Get("notools")
	for range 2 {
		_, _, err := ask(t, p, user("hi"))
		must(t, err)
	}
	if len(s.Rejected()) != 1 {
		t.Errorf("rejected %q", s.Rejected())
	}
}

func TestEmbedReturnsAUnitVectorForEachTextInOrder(t *testing.T) {
	texts := []string{"", strings.Repeat("long ", 10_000), strings.Repeat(" ", 2020) + "whole"}
	for i := range 150 {
		texts = append(texts, fmt.Sprint("word", i))
	}
	for _, api := range []string{"openai", "openai-responses", "gemini", "ollama"} {
		s, p := standIn(t, api, modeltest.Window(512))
		vectors, usage, err := p.Embed(t.Context(), texts, false)
		if must(t, err); len(vectors) != len(texts) || usage != s.Usage() {
			t.Fatalf("%s: %d vectors, %+v", api, len(vectors), usage)
		}
		for i, v := range vectors {
			if math.Abs(dot(v, v)-1) > 1e-5 || i > 1 && dot(v, modeltest.Vector(texts[i])) < 0.99 {
				t.Fatalf("%s: vector %d is %v", api, i, v)
			}
		}
	}
	_, p := standIn(t, "anthropic")
	if _, _, err := p.Embed(t.Context(), texts, false); !strings.Contains(failure(t, err).Message, "offers no embeddings") {
		t.Error(err)
	}
}

func TestTranscribeSendsAVoiceNoteUnderANameThatTheServerKnows(t *testing.T) {
	s, p := standIn(t, "openai")
	words, usage, err := p.Transcribe(t.Context(), "voice.OGA", strings.NewReader("buy milk"))
	if must(t, err); words != "buy milk" || usage != s.Usage() {
		t.Errorf("%q, %+v", words, usage)
	}
	if _, _, err = p.Transcribe(t.Context(), "a.wav", bytes.NewReader(make([]byte, 26<<20))); !failure(t, err).Unbilled {
		t.Error(err)
	}
}
