package providers_test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/model"
	"claw/internal/model/modeltest"
	"claw/internal/proptest"
)

// everyProvider returns one provider for each API, and chat completions' pickier servers.
func everyProvider(t *testing.T, s *modeltest.Server) []*model.Provider {
	toml := s.Config("blind", "openai") + "vision = false\n" + s.Config("compatible-gemini", "openai") + s.Config("deepseek", "openai")
	for _, api := range modeltest.APIs() {
		toml += s.Config(api, api)
	}
	return chainOf(t, toml).Providers()
}

func anyText() *rapid.Generator[string] {
	return rapid.OneOf(rapid.SampledFrom([]string{"", " \n", "\xff\x00", `"],`, "</think>"}), rapid.String())
}

func anyMessage() *rapid.Generator[*model.Message] {
	id := rapid.SampledFrom([]string{"a", "b", "c", "", "call_r0", "call_r1", "functions.read:0", strings.Repeat("x", 41)})
	raw := rapid.SampledFrom([]json.RawMessage{nil, []byte(`{"reasoning_content":"x"}`), []byte(`[{"fields":{"type":"thinking"}}]`)})
	call := rapid.Custom(func(t *rapid.T) model.Call {
		return model.Call{
			ID: id.Draw(t, "id"), Opaque: raw.Draw(t, "opaque"),
			Name: rapid.SampledFrom([]string{"read", "", "no such tool", "9", strings.Repeat("n", 65)}).Draw(t, "name"),
			Args: rapid.SampledFrom([]string{`{"a":1}`, "", `{"a":`, "null", "[1]", " {} ", "{\"a\":\"\xff\\ud800\"}"}).Draw(t, "args"),
		}
	})
	result := rapid.Custom(func(t *rapid.T) model.Result {
		return model.Result{CallID: id.Draw(t, "id"), Text: anyText().Draw(t, "text"), Failed: rapid.Bool().Draw(t, "failed")}
	})
	return rapid.Custom(func(t *rapid.T) *model.Message {
		return &model.Message{
			Role: rapid.SampledFrom([]model.Role{model.User, model.Assistant, model.ToolRole}).Draw(t, "role"),
			Text: anyText().Draw(t, "text"), Origin: "elsewhere", Reasoning: raw.Draw(t, "reasoning"),
			Images:  slices.Repeat([]model.Image{pixel}, rapid.SampledFrom([]int{0, 0, 1, 15}).Draw(t, "images")),
			Calls:   rapid.SliceOfN(call, 0, 3).Draw(t, "calls"),
			Results: rapid.SliceOfN(result, 0, 3).Draw(t, "results"),
		}
	})
}

func TestAnyLogCutAnywhereIsAcceptedByEveryAPI(t *testing.T) {
	all := everyProvider(t, modeltest.New(t, modeltest.Forget()))
	proptest.Check(t, func(r *rapid.T) {
		log := rapid.SliceOfN(anyMessage(), 0, 8).Draw(r, "log")
		before, _ := json.Marshal(log)
		p := rapid.SampledFrom(all).Draw(r, "provider")
		for cut := range len(log) + 1 {
			for _, part := range [][]*model.Message{log[:cut], log[cut:]} {
				if _, _, err := ask(t, p, part...); err != nil {
					r.Fatalf("cut at %d: %v", cut, err)
				}
			}
		}
		if after, _ := json.Marshal(log); string(after) != string(before) {
			r.Fatalf("the log was changed to %s", after)
		}
	})
}

// Without this, the properties could hold for the wrong reason.
func TestTheStandInRejectsLogsThatWereNotRepaired(t *testing.T) {
	call := &model.Message{Role: model.Assistant, Calls: []model.Call{{ID: "a", Name: "read"}}}
	answer := &model.Message{Role: model.ToolRole, Results: []model.Result{{CallID: "a", Name: "read", Text: "x"}}}
	said := &model.Message{Role: model.Assistant, Text: "hello"}
	large := &model.Message{Role: model.User, Images: []model.Image{{MIME: pixel.MIME, Data: slices.Concat(pixel.Data, make([]byte, 4<<20))}}}
	eachAPI(t, func(t *testing.T, api string) {
		s := modeltest.New(t)
		adapter := chainOf(t, s.Config("main", api)).Get("main").Model
		for name, log := range map[string][]*model.Message{
			"no result": {user("a"), call, user("b")}, "no call": {user("a"), said, answer}, "same id": {user("a"), call, answer, call, answer},
			"empty": {user(" ")}, "prefill": {user("a"), said}, "large image": {large},
		} {
			before := len(s.Rejected())
			if _, err := adapter.Stream(t.Context(), request(log...), func(string) {}); model.ClassOf(err) != model.BadRequest || len(s.Rejected()) != before+1 {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestTheProviderMayChangeBetweenAnyTwoSteps(t *testing.T) {
	var next atomic.Pointer[modeltest.Reply]
	all := everyProvider(t, modeltest.New(t, modeltest.Forget(), modeltest.Script(func(modeltest.Request) modeltest.Reply { return *next.Load() })))
	call := rapid.SampledFrom([]modeltest.Call{{Name: "read"}, {ID: "same", Name: "read", Args: `{"n": 1e400}`}, {Name: "made.up", Args: `{"cut`}})
	proptest.Check(t, func(r *rapid.T) {
		pair := rapid.SliceOfN(rapid.SampledFrom(all), 2, 2).Draw(r, "providers")
		var log []*model.Message
		for range 10 {
			if rapid.Bool().Draw(r, "user speaks") {
				log = append(log, user(anyText().Draw(r, "question")))
			}
			next.Store(&modeltest.Reply{
				Reasoning: rapid.SampledFrom([]string{"", "hm"}).Draw(r, "reasoning"), Text: anyText().Draw(r, "answer"),
				Calls: rapid.SliceOfN(call, 0, 3).Draw(r, "calls"), Truncated: rapid.IntRange(0, 9).Draw(r, "truncated") == 9,
			})
			resp, _, err := ask(t, rapid.SampledFrom(pair).Draw(r, "provider"), log...)
			if err != nil {
				r.Fatal(err)
			}
			stored, _ := json.Marshal(resp.Message)
			m := new(model.Message)
			must(t, json.Unmarshal(stored, m))
			log = append(log, m)
			// Results come in any order, and a crash loses the rest.
			finished := rapid.Permutation(results(m, "done").Results).Draw(r, "order")
			for _, result := range finished[:rapid.IntRange(0, len(finished)).Draw(r, "finished")] {
				log = append(log, &model.Message{Role: model.ToolRole, Results: []model.Result{result}})
			}
		}
	})
}
