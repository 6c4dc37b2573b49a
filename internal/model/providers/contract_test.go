package providers_test

import (
	"testing"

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
