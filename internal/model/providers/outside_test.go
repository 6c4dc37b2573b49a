package providers_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"claw/internal/model"
)

const fixtures = `{"fixtures": [
	{"match": {"userMessage": "weather", "hasToolResult": true}, "response": {"content": "It is sunny in Zürich, and it will stay so all week.", "reasoning": "I ponder."}},
	{"match": {"userMessage": "weather"}, "response": {"toolCalls": [
		{"name": "read", "arguments": "{\"path\":\"forecasts/europe/zürich.txt\"}"}, {"name": "read", "arguments": "{}"}]}},
	{"match": {"userMessage": "limit"}, "response": {"status": 429, "error": {"message": "Too fast", "type": "rate_limit_error"}}}
]}`

// aimock starts npm's @copilotkit/aimock, a stand-in that others wrote, and returns its address.
func aimock(t *testing.T) string {
	if _, err := exec.LookPath("llmock"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs llmock: npm install --global @copilotkit/aimock")
	}
	file := filepath.Join(t.TempDir(), "fixtures.json")
	must(t, os.WriteFile(file, []byte(fixtures), 0o600))
	cmd := exec.CommandContext(t.Context(), "llmock", "--host", "127.0.0.1", "--port", "0", "--fixtures", file)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	address := regexp.MustCompile(`http://127\.0\.0\.1:[1-9]\d*`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if url := address.FindString(lines.Text()); url != "" {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return url
		}
	}
	t.Fatal("llmock ended without an address")
	return ""
}

func TestEachAPIIsReadFromAnOutsideStandIn(t *testing.T) {
	url := aimock(t)
	eachAPI(t, func(t *testing.T, api string) {
		base := url
		if strings.HasPrefix(api, "openai") {
			base += "/v1"
		}
		p := chainOf(t, fmt.Sprintf("[providers.p]\napi = %q\nmodel = 'm'\nbase_url = %q\napi_key = 'some-key'", api, base)).Get("p")
		question := user("What is the weather?")
		first, _, err := ask(t, p, question)
		must(t, err)
		if c := first.Message.Calls; len(c) != 2 || c[0].Name != "read" || c[0].Args != `{"path":"forecasts/europe/zürich.txt"}` || c[1].Args != "{}" {
			t.Fatalf("calls %+v", c)
		}
		second, streamed, err := ask(t, p, question, first.Message, results(first.Message, "sunny"))
		if must(t, err); streamed != "It is sunny in Zürich, and it will stay so all week." || second.Message.Text != streamed || second.Truncated {
			t.Errorf("streamed %q, then %+v", streamed, second.Message)
		}
		if _, _, err = ask(t, p, user("Hit the limit")); model.ClassOf(err) != model.RateLimit {
			t.Errorf("got %v", err)
		}
		if strings.HasPrefix(api, "openai") { // it has no batches for Gemini or Ollama
			vectors, _, err := p.Embed(t.Context(), []string{"one", "two", "one"}, false)
			if must(t, err); dot(vectors[0], vectors[2]) < 0.999 || dot(vectors[0], vectors[1]) > 0.99 {
				t.Errorf("vectors %v", vectors)
			}
		}
	})
}
