package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"claw/internal/config"
	"claw/internal/model/modeltest"
)

const twoSessions = `[{"conversation": {"speaker_a": "Ann",
	"session_1_date_time": "1:56 pm on 8 May, 2023", "session_1": [{"speaker": "Ann", "dia_id": "D1:1", "text": "I keep bees."}],
	"session_2_date_time": "9:00 am on 9 June, 2023", "session_2": [{"speaker": "Ben", "dia_id": "D2:1", "text": "I sail."}]},
"qa": [
	{"question": "Who keeps bees?", "evidence": ["D1:01; D2:1", "D9:9"], "category": 1},
	{"question": "Who sails?", "evidence": ["D2:1"], "category": 2},
	{"question": "Who sails?", "evidence": ["D9:9"], "category": 3},
	{"question": "Who flies?", "evidence": [], "category": 3}]}]`

func TestTheMetric(t *testing.T) {
	path := filepath.Join(t.TempDir(), "locomo.json")
	if err := os.WriteFile(path, []byte(twoSessions), 0o600); err != nil {
		t.Fatal(err)
	}
	// "Ben: I sail." costs 3 tokens, and "Ann: I keep bees." more.
	for budget, want := range map[int]string{100: "0.6250", 3: "0.5000", 2: "0.2500"} {
		var out strings.Builder
		if err := run(t.Context(), &out, path, budget, config.Provider{}); err != nil || !strings.HasSuffix(out.String(), ": "+want+"\n") {
			t.Errorf("budget %d: got %q, %v; want %s", budget, &out, err, want)
		}
	}
	refused := config.Provider{API: "openai", Model: "m", BaseURL: modeltest.New(t).BaseURL("openai"), PriceIn: new(0.0), PriceOut: new(0.0)}
	if run(t.Context(), new(strings.Builder), path, 100, refused) == nil {
		t.Error("a figure was printed without the embeddings that were asked for")
	}
}
