package providers_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/model/modeltest"
	"claw/internal/model/providers"
)

// A fakeServer answers each request's body with a status and a body, and needs no socket.
type fakeServer func(request []byte) (status int, body string)

func (answer fakeServer) RoundTrip(r *http.Request) (*http.Response, error) {
	request, err := io.ReadAll(r.Body)
	status, body := answer(request)
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, err
}

// raw is a provider on a fakeServer.
func raw(t testing.TB, api, id string, answer fakeServer) *model.Provider {
	p, err := providers.Build(&http.Client{Transport: answer}, "p", config.Provider{API: api, Model: id, BaseURL: "http://127.0.0.1"})
	must(t, err)
	p.Lookup = nil
	return p
}

// deltas is a chat completions stream, written the way that the least careful servers do.
func deltas(each ...string) string {
	stream := ": PROCESSING\r\n\r\n"
	for _, delta := range each {
		stream += `data:{"choices":[{"delta":` + delta + "}]}\r\n\r\n"
	}
	return stream + `data:{"choices":[{"finish_reason":"stop","usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":15,"prompt_tokens_details":{"cached_tokens":4}}}]}`
}

func TestCallsAreReadHoweverAServerStreamsThem(t *testing.T) {
	const a, b = `"function":{"name":"a","arguments":"{\"x\":1}"}`, `"function":{"name":"b","arguments":"{}"}`
	const begun, ended = `"function":{"name":"a","arguments":"{\"x\""}`, `"function":{"arguments":":1}"}`
	for name, pieces := range map[string][]string{
		"interleaved":         {`"index":0,"id":"1",` + begun, `"index":1,"id":"2",` + b, `"index":0,` + ended},
		"no index":            {`"id":"1",` + begun, ended, `"id":"2",` + b},
		"all at index 0":      {`"index":0,"id":"1",` + begun, `"index":0,` + ended, `"index":0,"id":"2",` + b},
		"id repeated":         {`"index":0,"id":"1",` + begun, `"index":0,"id":"1",` + ended, `"index":1,"id":"2",` + b},
		"one id for both":     {`"index":0,"id":"1",` + a, `"index":1,"id":"1",` + b},
		"no id and no index":  {a, b},
		"object, and no args": {`"id":"1","function":{"name":"a","arguments":{"x":1}}`, `"id":"2","function":{"name":"b"}`},
	} {
		for i, piece := range pieces {
			pieces[i] = `{"tool_calls":[{` + piece + `}]}`
		}
		resp, _, err := ask(t, raw(t, "openai", "m", func([]byte) (int, string) { return 200, deltas(pieces...) }), user("hi"))
		must(t, err)
		c := resp.Message.Calls
		if len(c) != 2 || c[0].Name+c[0].Args+c[1].Name+c[1].Args != `a{"x":1}b{}` || c[0].ID == c[1].ID || c[0].ID == "" {
			t.Errorf("%s: %+v", name, c)
		}
		if u := resp.Usage; u.Input != 6 || u.CacheRead != 4 || u.Output != 5 {
			t.Errorf("%s: %+v", name, u)
		}
	}
}

func TestAServersDemandIsLearntFromOneRefusal(t *testing.T) {
	has := func(part string) func([]byte) bool {
		return func(body []byte) bool { return bytes.Contains(body, []byte(part)) }
	}
	call := &model.Message{Role: model.Assistant, Calls: []model.Call{{ID: "a", Name: "read"}}}
	for refusal, pleased := range map[string]func([]byte) bool{
		"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.": has("max_completion_tokens"),
		"The `reasoning_content` in the thinking mode must be passed back to the API.":                               has(`"reasoning_content":""`),
		"Function call is missing a thought_signature":                                                               has("skip_thought_signature_validator"),
		"Conversation roles must alternate user/assistant/user/assistant/...":                                        has(`"role":"assistant"},{"content":"two"`),
		"Unknown field stream_options":                                                                               func(body []byte) bool { return !has("stream_options")(body) },
	} {
		refused := 0
		p := raw(t, "openai", "m", func(body []byte) (int, string) {
			if pleased(body) {
				return 200, deltas(`{"content":[{"type":"text","text":"ok"}]}`)
			}
			refused++
			return 400, fmt.Sprintf(`{"error":{"message":%q}}`, refusal)
		})
		for range 2 {
			if _, text, err := ask(t, p, user("zero"), call, user("one"), user("two")); text != "ok" || refused != 1 {
				t.Errorf("%s: %q after %d refusals, %v", refusal, text, refused, err)
			}
		}
	}
}

func TestClaudeIsCachedWhereOnlyBlocksCanBeMarked(t *testing.T) {
	const marked = `{"cache_control":{"type":"ephemeral"},"text":"hi"`
	var last []byte
	p := raw(t, "openai", "anthropic/claude", func(body []byte) (int, string) { last = body; return 200, deltas() })
	if _, _, err := ask(t, p, user("hi")); err != nil || !bytes.Contains(last, []byte(marked)) {
		t.Errorf("%v: %s", err, last)
	}
	_, p = standIn(t, "anthropic", modeltest.Script(func(r modeltest.Request) modeltest.Reply {
		if !bytes.Contains(r.Body, []byte(marked)) {
			return modeltest.Reply{Status: 400, Error: "cache_control: Extra inputs are not permitted"}
		}
		return modeltest.Text("ok")
	}))
	_, _, err := ask(t, p, user("hi"))
	must(t, err)
}

func TestErrorsAreClassedInEachServicesOwnWords(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		class  model.Class
		window int
		wait   string
	}{
		{400, `{"error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}`, model.Billing, 0, "0s"},
		{429, `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`, model.Billing, 0, "0s"},
		{429, `{"error":{"type":"insufficient_quota","code":null}}`, model.Billing, 0, "0s"},
		{429, `[{"error":{"code":429,"message":"check your plan and billing details","details":[{},{"retryDelay":"8.5s"}]}}]`, model.RateLimit, 0, "8.5s"},
		{400, `{"error":{"code":400,"details":[{"reason":"API_KEY_INVALID"}]}}`, model.Auth, 0, "0s"},
		{403, `{"error":{"code":403,"message":"Your input was flagged"}}`, model.BadRequest, 0, "0s"},
		{400, `{"error":{"code":400,"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":4096}}`, model.Overflow, 4096, "0s"},
		{400, `{"object":"error","message":"This model's maximum prompt length is 131072 but the request has more"}`, model.Overflow, 131072, "0s"},
		{400, `{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":"{\"error\":{\"message\":\"prompt is too long: 9000 tokens > 8000 maximum\"}}"}}}`, model.Overflow, 8000, "0s"},
		{400, `{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":"{\"message\":\"messages.7.content.2: Invalid signature in thinking block\"}"}}}`, model.BadReasoning, 0, "0s"},
		{429, `{"error":{"message":"Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 33926.","code":"rate_limit_exceeded"}}`, model.Overflow, 30000, "0s"},
		{413, `{"error":{"message":"Request too large for model m on input tokens per minute (ITPM): Limit 8000, Requested 12000"}}`, model.Overflow, 8000, "0s"},
		{429, `{"error":{"message":"Rate limit reached for m on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000."}}`, model.RateLimit, 0, "0s"},
		{502, `<html>Bad gateway</html>`, model.Overloaded, 0, "0s"},
		{200, `data: {"error":{"code":429,"message":"upstream"}}`, model.RateLimit, 0, "0s"},
		{200, `{"error":{"code":"context_length_exceeded"}}`, model.Overflow, 0, "0s"},
		{200, `data: {"choices":[{"finish_reason":"content_filter"}]}`, model.BadRequest, 0, "0s"},
		{200, `data: {"choices":`, model.Overloaded, 0, "0s"},
		{200, `<html>A web page</html>`, model.Overloaded, 0, "0s"},
		{200, deltas(`{"content":"` + strings.Repeat("x", 3<<20) + `"}`), model.BadRequest, 0, "0s"},
	} {
		_, _, err := ask(t, raw(t, "openai", "m", func([]byte) (int, string) { return c.status, c.body }), user("hi"))
		if e := failure(t, err); e.Class != c.class || e.Window != c.window || e.RetryAfter.String() != c.wait || e.Unbilled != (c.status != 200) {
			t.Errorf("%.100s: %+v", c.body, *e)
		}
	}
}

func TestTheCauseOfARefusalIsFoundInAnyWrapping(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":{"message":"Provider returned error","metadata":{"raw":"the cause"}}}`:       "Provider returned error: the cause",
		`{"error":"{\"error\":{\"message\":\"the cause\"}}"}`:                                  "the cause",
		`{"error":"Bad Request","message":"the cause"}`:                                        "the cause: Bad Request",
		`{"detail":"the cause"}`:                                                               "the cause",
		`{"message":{"detail":[{"loc":["body","a"],"msg":"Extra inputs are not permitted"}]}}`: "[body a] Extra inputs are not permitted",
		`{"message":"\u0007."}`:                                                                "the server failed, and gave no reason",
		"<!DOCTYPE html>\n<HTML>a proxy's page</HTML>":                                         "Bad Request",
	} {
		_, _, err := ask(t, raw(t, "openai", "m", func([]byte) (int, string) { return 400, body }), user("hi"))
		if got := failure(t, err).Message; got != "HTTP 400: "+want {
			t.Errorf("%s: %s", body, got)
		}
	}
}

func TestOpenRoutersReasoningGoesBackInWholeBlocks(t *testing.T) {
	var last []byte
	p := raw(t, "openai", "m", func(body []byte) (int, string) {
		last = body
		return 200, deltas(
			`{"reasoning":"a","reasoning_details":[{"type":"reasoning.text","text":"a","signature":""}]}`,
			`{"reasoning_details":[{"type":"reasoning.text","text":"b"},{"type":"reasoning.text","signature":"s"},{"type":"reasoning.encrypted","data":"d"}]}`,
			`{"tool_calls":[{"id":"1","function":{"name":"read"}}]}`)
	})
	resp, _, err := ask(t, p, user("hi"))
	must(t, err)
	_, _, err = ask(t, p, user("hi"), resp.Message)
	want := `"reasoning_details":[{"signature":"s","text":"ab","type":"reasoning.text"},{"data":"d","type":"reasoning.encrypted"}]`
	if must(t, err); !bytes.Contains(last, []byte(want)) {
		t.Errorf("%s", last)
	}
}

// BenchmarkRequest is the client's cost of one more turn, with the server's own small share.
func BenchmarkRequest(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, deltas(`{"content":"ok"}`), "\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()
	p := chainOf(b, fmt.Sprintf("[providers.p]\napi = 'openai'\nmodel = 'gpt-4o'\nbase_url = %q", server.URL)).Get("p")
	_, source := standIn(b, "openai", modeltest.Script(chatty), modeltest.Forget())
	history := converse(b, source, 50)
	for _, size := range []int{0, len(history)} {
		b.Run(fmt.Sprint(size, "-messages"), func(b *testing.B) {
			b.ReportAllocs()
			req := request(append(history[:size:size], nil)...)
			for b.Loop() {
				req.Messages[size] = user("And now?")
				_, err := p.Stream(b.Context(), req, nil)
				must(b, err)
			}
		})
	}
}
