package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"claw/internal/model"
)

// completions is OpenAI's chat completions. With "gemini" or "deepseek" in the
// model's id it also has the demands of those services.
type completions struct{ openAI }

// openAI is what both of OpenAI's APIs share.
type openAI struct{}

func (openAI) key(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (openAI) failure(status int, message string) any {
	kind := map[int]string{http.StatusTooManyRequests: "rate_limit_exceeded", http.StatusPaymentRequired: "insufficient_quota"}[status]
	if status >= 500 {
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": cmp.Or(kind, "invalid_request_error"), "code": nil}}
}

func (completions) unpaired(id string) string {
	return "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: " + id
}

func (completions) overflow(tokens, window int) string {
	return fmt.Sprintf("This model's maximum context length is %d tokens. However, your messages resulted in %d tokens.", window, tokens)
}

type functionTool struct {
	Type     string
	Function struct {
		Name, Description string
		Parameters        object
	}
}

type completionsMessage struct {
	Role      string
	Content   json.RawMessage
	Reasoning *string `json:"reasoning_content"`
	CallID    string  `json:"tool_call_id"`
	Calls     []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
		Extra    struct {
			Google struct {
				Signature string `json:"thought_signature"`
			}
		} `json:"extra_content"`
	} `json:"tool_calls"`
}

func (c completions) decode(x *exchange) error {
	var body struct {
		Model            string
		Stream           bool
		StreamOptions    object `json:"stream_options"`
		MaxTokens        int    `json:"max_tokens"`
		CompletionTokens int    `json:"max_completion_tokens"`
		Tools            []functionTool
		ToolChoice       any `json:"tool_choice"`
		Messages         []completionsMessage
	}
	if err := strictly(x.Body, &body); err != nil {
		return err
	}
	if body.Tools != nil && len(body.Tools) == 0 {
		return refuse("Invalid 'tools': empty array")
	}
	x.Model, x.MaxTokens = body.Model, cmp.Or(body.MaxTokens, body.CompletionTokens)
	for _, tool := range body.Tools {
		x.Tools = append(x.Tools, tool.Function.Name)
	}
	for i, wire := range body.Messages {
		m, err := c.content(wire.Content)
		switch {
		case err != nil:
			return err
		case wire.Role == "system" && i == 0:
			x.System = m.Text
		case wire.Role == "tool" && len(m.Images) == 0:
			x.add(plainResult(wire.CallID, m.Text))
		case wire.Role == "user":
			x.add(m)
		case wire.Role == "assistant":
			if err := c.assistant(x, wire, m.Text); err != nil {
				return err
			}
		default:
			return refuse("Invalid 'messages[%d]': no such %s message is allowed", i, wire.Role)
		}
	}
	return nil
}

func (completions) content(raw json.RawMessage) (Message, error) {
	m := Message{Role: model.User}
	if json.Unmarshal(raw, &m.Text) == nil {
		return m, nil
	}
	var parts []struct {
		Type, Text string
		Image      struct{ URL string } `json:"image_url"`
		Mark       object               `json:"cache_control"`
	}
	if err := strictly(raw, &parts); err != nil {
		return m, err
	}
	for _, part := range parts {
		if err := m.addPart(part.Text, part.Image.URL); err != nil {
			return m, err
		}
	}
	return m, nil
}

func (completions) assistant(x *exchange, wire completionsMessage, text string) error {
	m := Message{Role: model.Assistant, Text: text}
	if wire.Reasoning != nil {
		m.Reasoning = *wire.Reasoning
	} else if len(wire.Calls) > 0 && strings.Contains(x.Model, "deepseek") {
		return refuse("The `reasoning_content` in the thinking mode must be passed back to the API.")
	}
	for i, call := range wire.Calls {
		required := i == 0 && strings.Contains(x.Model, "gemini") || strings.HasPrefix(call.ID, x.signedPrefix())
		if err := x.checkThought(call.Extra.Google.Signature, call.Function.Name, required); err != nil {
			return err
		}
		m.Calls = append(m.Calls, Call{ID: call.ID, Name: call.Function.Name, Args: call.Function.Arguments})
	}
	x.add(m)
	return nil
}

// signedPrefix starts the id of a call that must come back to this model with its signature.
func (x *exchange) signedPrefix() string { return fmt.Sprintf("signed_%x_", x.sign("")[:4]) }

// checkThought checks Gemini's signature on a call.
func (x *exchange) checkThought(signature, name string, required bool) error {
	if signature == "" && required {
		return refuse("Function call is missing a thought_signature in functionCall parts.")
	}
	if signature != "" && signature != noSignature && signature != x.sign(name) {
		return refuse("Corrupted thought signature.")
	}
	return nil
}

func (c completions) answer(x *exchange) {
	r := x.reply
	send := func(delta object, finish any) {
		x.send(object{"object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
	}
	overload := func() { x.send(c.failure(http.StatusServiceUnavailable, "The server is overloaded.")) }
	if r.Reasoning != "" {
		send(object{"role": "assistant", "content": nil, "reasoning_content": r.Reasoning}, nil)
	}
	for word := range x.words() {
		send(object{"content": word}, nil)
	}
	finish := "stop"
	for i, call := range r.Calls {
		first, second := halves(call.Args)
		opening := object{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": first}}
		if i == 0 && (r.Signed || strings.Contains(x.Model, "gemini")) {
			opening["id"], opening["extra_content"] = x.newID(x.signedPrefix()), object{"google": object{"thought_signature": x.sign(call.Name)}}
		}
		send(object{"tool_calls": []object{opening}}, nil)
		if x.broke(overload) {
			return
		}
		send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": second}}}}, nil)
		finish = "tool_calls"
	}
	if x.broke(overload) {
		return
	}
	if r.Truncated {
		finish = "length"
	}
	send(object{}, finish)
	if u := r.Usage; !r.NoUsage {
		x.server.report(u)
		x.send(object{"choices": []object{}, "usage": object{
			"prompt_tokens": u.Prompt(), "completion_tokens": u.Output, "total_tokens": u.Prompt() + u.Output,
			"prompt_tokens_details": object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		}})
	}
	fmt.Fprint(x.w, "data: [DONE]\n\n")
}
