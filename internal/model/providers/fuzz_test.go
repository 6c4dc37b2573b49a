package providers_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"claw/internal/model"
	"claw/internal/model/modeltest"
)

// FuzzStream gives every API's reader whatever a server might send.
func FuzzStream(f *testing.F) {
	f.Add(deltas(`{"content":"<think>a</think>b"}`, `{"tool_calls":[{"index":3,"id":"1","function":{"name":"a","arguments":"{}"}}]}`))
	f.Add(`data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"b"}}` + "\n\n" +
		`data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{}"}}` + "\n\n" +
		`data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":1}}` + "\n\n" + `data: {"type":"message_stop"}` + "\n\n")
	f.Add(`data: {"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"b"}}` + "\n\n" +
		`data: {"type":"response.completed","response":{"usage":{"input_tokens":1,"input_tokens_details":{"cached_tokens":2}}}}` + "\n\n")
	f.Add(`data: {"candidates":[{"content":{"parts":[{"functionCall":{"name":"a"}}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":-1}}` + "\n\n")
	f.Add(`{"message":{"content":"a","tool_calls":[{"function":{"name":"a"}}]},"done":true,"eval_count":1}` + "\n")
	var stream atomic.Pointer[string]
	var all []*model.Provider
	for _, api := range modeltest.APIs() {
		all = append(all, raw(f, api, "m", func([]byte) (int, string) { return http.StatusOK, *stream.Load() }))
	}
	f.Fuzz(func(t *testing.T, sent string) {
		stream.Store(&sent)
		for _, p := range all {
			response, _, err := ask(t, p, user("hi"))
			if u := response.Usage; min(u.Input, u.CacheRead, u.CacheWrite, u.Output) < 0 {
				t.Fatalf("%s: usage %+v would be a refund", p.API, u)
			}
			if err != nil {
				_ = failure(t, err)
			} else if response.Message == nil {
				t.Fatalf("%s: no error and no message", p.API)
			}
		}
	})
}
