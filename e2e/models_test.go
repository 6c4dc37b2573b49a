package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/e2e/scenario"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/store"
)

func TestLongConversationSurvivesSwitchesAndFaults(t *testing.T) {
	t.Parallel()
	scenario.Marathon(t, 300, func(int, time.Duration, *rig.Gateway) {})
}

func chainOf(a, b *modeltest.Server, apiA, apiB string) string {
	return "[models]\nchain = [\"a\", \"b\"]\n" + a.Config("a", apiA) + b.Config("b", apiB)
}

func TestReasoningGoesBackOnlyToItsMaker(t *testing.T) {
	t.Parallel()
	a := modeltest.New(t, modeltest.Replies(modeltest.Reply{Reasoning: "secret plan", Text: "first"}, modeltest.Reply{Status: 503, Error: "down"}))
	b := newModel(t, obedient)
	g := rig.Start(t, chainOf(a, b, "openai", "anthropic"))
	if got := g.Ask("one"); got != "first" {
		t.Fatalf("got %q", got)
	}
	rig.Contains(t, g.Ask("two"), "echo: two")
	rig.Lacks(t, string(b.Requests()[0].Body), "secret plan")
}

func TestRejectedSignatureIsDroppedOnceAndForGood(t *testing.T) {
	t.Parallel()
	var refusals atomic.Int32
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(string(r.Body), "old thought") {
			refusals.Add(1)
			return modeltest.Reply{Status: 400, Error: "messages.1.content.0: Invalid `signature` in `thinking` block"}
		}
		if said(r) == "one" {
			return modeltest.Reply{Reasoning: "old thought", Text: "kept text"}
		}
		return obedient(r)
	})
	g := rig.Start(t, model.Config("main", "anthropic"))
	g.Ask("one")
	rig.Contains(t, g.Ask("two"), "echo: two")
	g.Stop()
	rig.Contains(t, g.Start().Ask("three"), "echo: three")
	rig.Contains(t, lastBody(model), "kept text")
	if refusals.Load() != 1 {
		t.Fatalf("refused %d times", refusals.Load())
	}
}

func lastBody(model *modeltest.Server) string {
	requests := model.Requests()
	return string(requests[len(requests)-1].Body)
}

func TestSignedCallsAndThinkingSurviveARestartAndEdits(t *testing.T) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		model := newModel(t, func(r modeltest.Request) modeltest.Reply {
			reply := obedient(r)
			reply.Signed, reply.Reasoning = true, "hmm"
			return reply
		})
		g := rig.Start(t, model.Config("main", api))
		rig.Contains(t, g.Ask(`call read {"path":"."}`), "result: ")
		g.Stop()
		rig.Contains(t, g.Start().Ask("after a restart"), "echo: ")
		rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "AGENTS.md"), []byte("\ufeffBe kind.\r\n"), 0o600))
		rig.Contains(t, g.Ask(`call read {"path":"."}`), "result: ")
		rig.Contains(t, g.Ask("/cleartool"), "Deleted 4 tool messages.")
		rig.Contains(t, g.Ask("after an edit"), "echo: ")
		last := model.Requests()[len(model.Requests())-1]
		rig.Contains(t, last.System, "AGENTS.md\nBe kind.")
		for _, m := range last.Messages {
			if len(m.Calls)+len(m.Results) > 0 {
				t.Fatalf("%s: /cleartool left %+v", api, m)
			}
		}
	}
}

func TestProviderInCooldownGetsNoRequest(t *testing.T) {
	t.Parallel()
	a := modeltest.New(t, modeltest.Replies(modeltest.Reply{Status: 429, Error: "slow down", RetryAfter: 30 * time.Minute}, modeltest.Text("a is back")))
	g := rig.Start(t, chainOf(a, newModel(t, obedient), "openai", "openai"))
	rig.Contains(t, g.Ask("one"), "echo: one")
	rig.Contains(t, g.Ask("two"), "echo: two")
	if status := g.Ask("/llm"); len(a.Requests()) != 1 ||
		!regexp.MustCompile(`^LLM Provider Status\n\na: cooldown \(rate_limit\), retry in (2\d|30)m\d+s\nb: healthy$`).MatchString(status) {
		t.Fatalf("a got %d requests, and /llm says:\n%s", len(a.Requests()), status)
	}
	rig.Contains(t, rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil).Ask("/llm reset"), "Access denied", "llm:reset")
	g.Ask("/llm reset")
	rig.Contains(t, g.Ask("three"), "a is back")
	rig.Contains(t, g.Ask("/model B"), "Your model is now b")
	rig.Contains(t, g.Ask("four"), "echo: four")
}

func TestTextOfAFailedStreamIsNotRepeated(t *testing.T) {
	t.Parallel()
	a := modeltest.New(t, modeltest.Replies(modeltest.Reply{Text: "The answer", Break: modeltest.Cut}))
	b := modeltest.New(t, modeltest.Replies(modeltest.Text("The answer is 42.")))
	if got := rig.Start(t, chainOf(a, b, "openai", "openai")).Ask("what?"); got != "The answer is 42." {
		t.Fatalf("got %q", got)
	}
}

func TestHugeToolResultGoesToAFile(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient, modeltest.Window(8000))
	g := rig.Start(t, free(model))
	whole := "HEAD\n" + strings.Repeat("some filler text\n", 1800) + "TAIL"
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "big.txt"), []byte(whole), 0o600))
	g.Ask(strings.Repeat("padding ", 500))
	g.Ask(`call read {"path":"big.txt"}`)
	var result string
	for _, r := range model.Requests() {
		if results := r.LastResults(); len(results) > 0 {
			result = results[0].Text
		}
	}
	rig.Contains(t, result, "HEAD", "[Cut: ", "TAIL")
	saved := filepath.Join(g.Workspace(), regexp.MustCompile(`overflow/\S+\.txt`).FindString(result))
	if content, err := os.ReadFile(saved); err != nil || string(content) != whole {
		t.Fatalf("the file holds %d bytes: %v", len(content), err)
	}
	rig.Contains(t, g.Ask("next"), "echo: next")
	rig.Contains(t, g.Ask(strings.Repeat("far too long for the window ", 5000)), "echo: ")
	g.Ask("/clear")
	if _, err := os.Stat(saved); err == nil {
		t.Fatal("/clear left the file")
	}
}

// noting is a model whose summaries keep the facts that they are shown.
func noting(r modeltest.Request) modeltest.Reply {
	if len(r.Tools) > 0 {
		return modeltest.Text("ok")
	}
	return modeltest.Text("notes: " + regexp.MustCompile(`FACT-\d+`).FindString(r.LastUserText()))
}

func TestHistoryIsSummarisedInPiecesThatFit(t *testing.T) {
	t.Parallel()
	// The server's window is far smaller than the configuration claims.
	model := newModel(t, noting, modeltest.Window(8000))
	g := rig.Start(t, strings.Replace(free(model), "context_tokens = 8000", "context_tokens = 100000", 1))
	g.Ask("remember FACT-4711")
	for range 30 {
		if got := g.Ask(strings.Repeat("filler words ", 200)); got != "ok" {
			t.Fatalf("got %q", got)
		}
	}
	rig.Contains(t, g.Ask("/compact"), "Compaction completed!\n  Tokens before: ", "\n  Tokens after: ", "\n  Summary source: LLM")
	g.Ask("what was it?")
	rig.Contains(t, lastBody(model), "notes: FACT-4711", "what was it?")
	rig.Lacks(t, g.Ask("/status"), "Compactions: 0", "Pending retries")
}

func TestChatGoesOnWhileSummariesFailAndTheyAreMadeLater(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	var tries atomic.Int32
	broken.Store(true)
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if len(r.Tools) == 0 && broken.Load() {
			tries.Add(1)
			return modeltest.Text("")
		}
		return noting(r)
	}, modeltest.Window(8000))
	g := rig.Start(t, free(model))
	conversation := rig.Open(t, g.Owner(), nil)
	conversation.Ask("remember FACT-4711")
	for range 60 {
		if got := conversation.Ask(strings.Repeat("filler words ", 200)); got != "ok" {
			t.Fatalf("got %q", got)
		}
	}
	rig.Contains(t, g.Ask("/status"), "Compaction Health\n  LLM: unavailable\n  Pending retries: 1")
	if tries.Load() > 4 {
		t.Fatalf("%d tries", tries.Load())
	}
	broken.Store(false)
	rig.Contains(t, g.Ask("/compact"), "Summary source: LLM")
	g.Ask("what was it?")
	rig.Contains(t, lastBody(model), "notes: FACT-4711")
	rig.Lacks(t, g.Ask("/status"), "Pending retries", "unavailable")
}

func TestARunawayTurnEndsAndSaysWhy(t *testing.T) {
	t.Parallel()
	var steps atomic.Int32
	var mode atomic.Value
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if len(r.Tools) == 0 {
			return modeltest.Text("notes")
		}
		switch n := steps.Add(1); mode.Load() {
		case "repeats":
			return modeltest.Use("read", `{"path":"missing"}`)
		case "alternates":
			return modeltest.Use("read", fmt.Sprintf(`{"path":"big.txt","limit":%d}`, 20+n%2))
		case "floods":
			return modeltest.Use("read", fmt.Sprintf(`{"path":"big.txt","offset":%d}`, n))
		}
		return obedient(r)
	}, modeltest.Window(8000))
	g := rig.Start(t, "[limits]\nsteps_per_turn = 60\n"+free(model))
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "big.txt"), []byte(strings.Repeat("some filler text\n", 5000)), 0o600))
	for _, c := range []struct {
		mode, why string
		most      int32
	}{{"repeats", "repeated the same call", 4}, {"alternates", "after 60 steps", 60}, {"floods", "filled the model's context", 59}} {
		steps.Store(0)
		mode.Store(c.mode)
		if got := g.Ask("go"); !strings.Contains(got, c.why) || steps.Load() > c.most {
			t.Fatalf("%s: %d steps, then %q", c.mode, steps.Load(), got)
		}
	}
	mode.Store("sane")
	rig.Contains(t, g.Ask("hi"), "echo: hi")
}

func ledger(t *testing.T, g *rig.Gateway) chat.Usage {
	total, err := store.One(g.DB().Read(t.Context()), func(u *chat.Usage) []any { return []any{&u.Input, &u.CacheRead, &u.CacheWrite, &u.Output, &u.Cost} },
		`SELECT SUM(input), SUM(cache_read), SUM(cache_write), SUM(output), SUM(cost) FROM spend`)
	rig.Must(t, err)
	return total
}

const dearModel = "price_in = 3.0\nprice_out = 15.0\n"

// greedy writes as much as it may, up to 3,000 tokens.
func greedy(r modeltest.Request) modeltest.Reply {
	return modeltest.Text(strings.Repeat("abc ", min(r.MaxTokens, 3000)))
}

// spendAll has 32 conversations, spread over the gateways, talk until each is told of the cap.
func spendAll(t *testing.T, gateways ...*rig.Gateway) {
	var conversations []*rig.Chat
	for i := range 32 {
		conversations = append(conversations, rig.Open(t, gateways[i%len(gateways)].Owner(), url.Values{"new_session": {"1"}}))
	}
	var talking sync.WaitGroup
	for _, conversation := range conversations {
		talking.Go(func() {
			// Tries are not counted: while the database restarts, each is refused at once.
			rig.Eventually(t, "the cap is reached", func() bool { return strings.Contains(conversation.Ask("go on"), "The cap lifts at ") })
		})
	}
	talking.Wait()
}

func TestRacingConversationsNeverPassTheCap(t *testing.T) {
	t.Parallel()
	model := newModel(t, greedy, modeltest.Forget())
	g := rig.Start(t, "[limits]\ndaily_usd = 1.0\n"+model.Config("main", "anthropic")+dearModel)
	spendAll(t, g)
	spent := ledger(t, g)
	if cost := spent.Cost; cost > chat.Dollar || cost < chat.Dollar*9/10 {
		t.Fatalf("spent %v of $1", cost)
	}
	if spent.Cost = 0; spent != model.Usage() {
		t.Fatalf("the ledger has %+v, the provider %+v", spent, model.Usage())
	}
	g.Kill()
	g.Start()
	if result := g.Run("", "send", strings.Repeat("more ", 20_000)); result.Code != 4 || !strings.Contains(result.Out, "INSUFFICIENT_CREDITS") {
		t.Fatalf("after a restart: %+v", result)
	}
	rig.Contains(t, g.Ask("/usage"), " of $1.00", "main, chat: $")
}

func TestGatewayCapHoldsOverAllUsers(t *testing.T) {
	t.Parallel()
	model := newModel(t, greedy, modeltest.Forget())
	g := rig.Start(t, "[limits]\ndaily_usd = 0.2\n"+model.Config("main", "openai")+dearModel)
	var refusal string
	for _, name := range []string{"a", "b", "c"} {
		conversation := rig.Open(t, g.AddUser(name, chat.Member).Client, nil)
		for refusal = ""; !strings.Contains(refusal, "cap"); {
			refusal = conversation.Ask("go on")
		}
	}
	rig.Contains(t, refusal, "The gateway's spending cap of $0.40")
	if cost := ledger(t, g).Cost; cost > chat.USD(0.4) {
		t.Fatalf("spent %v", cost)
	}
}

func TestACallThatACrashCutOffIsCharged(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Replies(modeltest.Reply{Hang: true}, modeltest.Reply{Text: "late", NoUsage: true}))
	g := rig.Start(t, model.Config("main", "openai")+dearModel)
	conversation := rig.Open(t, g.Owner(), nil)
	id := conversation.Send("hello")
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	g.Kill()
	g.Start()
	rig.Contains(t, conversation.Answer(id), "late")
	rig.Eventually(t, "both calls are in the ledger", func() bool { return strings.Contains(g.Ask("/usage"), "calls: 2") })
	if spent := ledger(t, g); spent.Input < model.Requests()[0].Usage.Prompt() || spent.Cost == 0 {
		t.Fatalf("estimated %+v", spent)
	}
}

func TestMostInputIsReadFromAnthropicsCache(t *testing.T) {
	t.Parallel()
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		reply := obedient(r)
		reply.Reasoning = "hmm"
		return reply
	})
	g := rig.Start(t, model.Config("main", "anthropic")+dearModel)
	conversation := rig.Open(t, g.Owner(), nil)
	for turn := range 50 {
		if turn%5 == 4 {
			conversation.Ask(`call read {"path":"."}`)
		} else {
			conversation.Ask(strings.Repeat("a question of usual length ", 8))
		}
	}
	used := model.Usage()
	share := float64(used.CacheRead) / float64(used.Prompt())
	t.Logf("cache reads: %.1f%%", 100*share)
	if uncached := chat.Money(used.Prompt())*3000 + chat.Money(used.Output)*15000; share < 0.9 || ledger(t, g).Cost > uncached/3 {
		t.Fatalf("%+v cost %v", used, ledger(t, g).Cost)
	}
}

func TestTheRequestOutlivesCompactionsAndACrashInMidTurn(t *testing.T) {
	t.Parallel()
	request := strings.Repeat("some background ", 40) + "THE-REQUEST" + strings.Repeat(" and more of it", 40)
	for _, summary := range []string{"notes that forget the request", ""} {
		var steps atomic.Int32
		var hung atomic.Bool
		model := newModel(t, func(r modeltest.Request) modeltest.Reply {
			if len(r.Tools) == 0 {
				return modeltest.Text(summary)
			}
			if n := strings.Count(string(r.Body), request); n != 1 {
				t.Errorf("after %d steps the model reads the request %d times", steps.Load(), n)
			}
			if steps.Load() >= 4 && len(r.Messages) == 1 && !hung.Swap(true) { // all of the turn so far is in the summary
				return modeltest.Reply{Hang: true}
			}
			return modeltest.Use("write", fmt.Sprintf(`{"path":"%d.txt","content":%q}`, steps.Add(1), strings.Repeat("filler ", 1050)))
		}, modeltest.Window(8000))
		g := rig.Start(t, "[limits]\nsteps_per_turn = 10\n"+free(model))
		conversation := rig.Open(t, g.Owner(), nil)
		id := conversation.Send(request)
		rig.Eventually(t, "the model hangs", hung.Load)
		g.Kill()
		g.Start()
		if got := conversation.Answer(id); !strings.Contains(got, "after 10 steps") || steps.Load() != 10 {
			t.Fatalf("%d steps, then %q", steps.Load(), got)
		}
	}
}

func TestTheSummariserReadsAllOfALongMessage(t *testing.T) {
	t.Parallel()
	model := newModel(t, noting)
	g := rig.Start(t, free(model))
	filler := strings.Repeat("filler words ", 1000)
	g.Ask(filler + "FACT-4711 " + filler)
	g.Ask("next")
	rig.Contains(t, g.Ask("/compact"), "Summary source: LLM")
	g.Ask("what was it?")
	rig.Contains(t, lastBody(model), "notes: FACT-4711")
}

func TestMonthsOfUnreadNotesCostAboutOneFullRequest(t *testing.T) {
	t.Parallel()
	model := newModel(t, noting, modeltest.Forget())
	g := rig.Start(t, free(model))
	g.Ask("remember FACT-4711")
	_, err := g.DB().Exec(t.Context(), `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
		INSERT INTO log (conversation, space, kind, text, detail, created_at)
		SELECT conversation, space, kind, '', $1, created_at FROM n, log WHERE kind = 'user'`, `{"note":"[`+strings.Repeat("a report ", 440)+`]"}`)
	rig.Must(t, err)
	if got, read := g.Ask("hi"), model.Usage().Prompt(); got != "ok" || read > 400_000 {
		t.Fatalf("got %q for %d tokens", got, read)
	}
}

func TestReasoningWhoseTagThePromptOpenedStaysOutOfTheReply(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Replies(modeltest.Text("The user wants a number.\n</think>\n\nIt is 42.")))
	tg, config := withTelegram(t)
	g := rig.Start(t, free(model)+config)
	tg.Say(tgOwner, "which number?")
	if got := heard(t, tg, tgOwner); got != "It is 42." {
		t.Fatalf("got %q", got)
	}
	if got := g.Ask("and now?"); got != "It is 42." {
		t.Fatalf("a client that cannot take text back got %q", got)
	}
}

func TestWhatABrokenStreamThoughtOrCalledIsCharged(t *testing.T) {
	t.Parallel()
	const tokens = 1000
	long := strings.Repeat("abcd", tokens)
	for _, api := range []string{"openai", "anthropic", "openai-responses"} {
		broken := modeltest.Reply{Reasoning: long, Calls: []modeltest.Call{{Name: "write", Args: `{"content":"` + long + long + `"}`}}, Break: modeltest.Cut}
		g := rig.Start(t, modeltest.New(t, modeltest.Replies(broken, modeltest.Text("ok"))).Config("main", api)+dearModel)
		if got, spent := g.Ask("hi"), ledger(t, g); got != "ok" || spent.Output < tokens {
			t.Errorf("%s: got %q for %+v", api, got, spent)
		}
	}
}

func TestAReplysLimitIsOneThatTheResponsesAPITakesAndThatWasReserved(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Replies(modeltest.Reply{Text: "cut", Truncated: true}))
	g := rig.Start(t, model.Config("a", "openai-responses")+"max_output_tokens = 8\n")
	answer := g.Ask("hello") // it names what the meter has reserved
	rig.Contains(t, answer, fmt.Sprintf("the limit of %d tokens", model.Requests()[0].MaxTokens))
}
