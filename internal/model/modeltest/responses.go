package modeltest

import (
	"encoding/json"
	"net/http"
	"strings"

	"claw/internal/model"
)

// responses is OpenAI's Responses API, with nothing stored.
type responses struct{ openAI }

func (responses) unpaired(id string) string { return "No tool output found for function call " + id }

func (responses) overflow(int, int) string {
	return "Your input exceeds the context window of this model. Please adjust your input and try again."
}

type responsesItem struct {
	Type, Role, ID, Status, Phase, Name, Arguments, Output string

	CallID    string `json:"call_id"`
	Content   json.RawMessage
	Summary   []struct{ Type, Text string }
	Encrypted string `json:"encrypted_content"`
}

// afterReasoning ends the id of an item that reasoning led to.
const afterReasoning = "r"

func (r responses) decode(x *exchange) error {
	var body struct {
		Model, Instructions string
		Stream              bool
		Store               *bool
		MaxTokens           int    `json:"max_output_tokens"`
		CacheKey            string `json:"prompt_cache_key"`
		Input               []responsesItem
		Tools               []struct {
			Type, Name, Description string
			Parameters              object
			Strict                  bool
		}
	}
	if err := strictly(x.Body, &body); err != nil {
		return err
	}
	if body.Store == nil || *body.Store || len(body.CacheKey) > 64 {
		return refuse("store must be false, and prompt_cache_key at most 64 characters")
	}
	if body.MaxTokens < 16 {
		return refuse("Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got %d instead.", body.MaxTokens)
	}
	x.Model, x.System, x.MaxTokens = body.Model, body.Instructions, body.MaxTokens
	for _, tool := range body.Tools {
		x.Tools = append(x.Tools, tool.Name)
	}
	for i, item := range body.Input {
		led := i > 0 && body.Input[i-1].Type == "reasoning"
		if follows := item.Type != "reasoning" && strings.HasSuffix(item.ID, afterReasoning); led && !follows {
			return refuse("Item '%s' of type 'reasoning' was provided without its required following item.", body.Input[i-1].ID)
		} else if follows && !led {
			return refuse("Item '%s' was provided without its required 'reasoning' item.", item.ID)
		}
		if err := r.item(x, item); err != nil {
			return err
		}
	}
	return nil
}

func (responses) item(x *exchange, item responsesItem) error {
	if item.Type == "function_call_output" {
		x.add(plainResult(item.CallID, item.Output))
		return nil
	}
	if item.Role == "assistant" && item.Type == "" { // llama.cpp's demand
		return refuse("Cannot determine type of 'item'")
	}
	if item.Role == "user" {
		x.add(Message{Role: model.User})
	} else if len(x.Messages) == 0 || x.Messages[len(x.Messages)-1].Role != model.Assistant {
		x.add(Message{Role: model.Assistant})
	}
	m := &x.Messages[len(x.Messages)-1]
	switch item.Type {
	case "function_call":
		m.Calls = append(m.Calls, Call{ID: item.CallID, Name: item.Name, Args: item.Arguments})
		return nil
	case "reasoning":
		if len(item.Summary) != 1 || item.Encrypted != x.sign(item.Summary[0].Text) {
			return refuse("The encrypted content for item %s could not be verified.", item.ID)
		}
		m.Reasoning += item.Summary[0].Text
		return nil
	}
	if json.Unmarshal(item.Content, &m.Text) == nil {
		return nil
	}
	var parts []struct {
		Type, Text string
		URL        string `json:"image_url"`
	}
	if err := strictly(item.Content, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		if (part.Type == "output_text") != (m.Role == model.Assistant) {
			return refuse("Invalid value: '%s' in a message of the %s.", part.Type, m.Role)
		}
		if err := m.addPart(part.Text, part.URL); err != nil {
			return err
		}
	}
	return nil
}

func (responses) answer(x *exchange) {
	r, suffix := x.reply, ""
	id := func(prefix string) string {
		defer func() { suffix = "" }()
		return x.newID(prefix) + suffix
	}
	done := func(item object) { x.send(object{"type": "response.output_item.done", "item": item}) }
	overload := func() {
		x.send(object{"type": "response.failed", "response": object{"error": object{"code": "server_error", "message": http.StatusText(http.StatusServiceUnavailable)}}})
	}
	x.send(object{"type": "response.created", "response": object{"error": nil, "usage": nil}})
	if r.Reasoning != "" {
		x.send(object{"type": "response.reasoning_summary_text.delta", "delta": r.Reasoning})
		done(object{"type": "reasoning", "id": id("rs_"), "summary": []object{{"type": "summary_text", "text": r.Reasoning}}, "encrypted_content": x.sign(r.Reasoning)})
		suffix = afterReasoning
	}
	if r.Text != "" {
		x.send(object{"type": "response.output_item.added", "item": object{"type": "message"}})
		for word := range x.words() {
			x.send(object{"type": "response.output_text.delta", "delta": word})
		}
		done(object{"type": "message", "id": id("msg_"), "role": "assistant", "status": "completed", "content": []object{{"type": "output_text", "text": r.Text}}})
	}
	for _, call := range r.Calls {
		first, second := halves(call.Args)
		x.send(object{"type": "response.function_call_arguments.delta", "delta": first})
		if x.broke(overload) {
			return
		}
		x.send(object{"type": "response.function_call_arguments.delta", "delta": second})
		done(object{"type": "function_call", "id": id("fc_"), "call_id": call.ID, "name": call.Name, "arguments": call.Args})
	}
	if x.broke(overload) {
		return
	}
	end, outcome := "response.completed", object{}
	if r.Truncated {
		end, outcome["incomplete_details"] = "response.incomplete", object{"reason": "max_output_tokens"}
	}
	if u := r.Usage; !r.NoUsage {
		x.server.report(u)
		outcome["usage"] = object{
			"input_tokens": u.Prompt(), "output_tokens": u.Output,
			"input_tokens_details": object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		}
	}
	x.send(object{"type": end, "response": outcome})
}
