// Package ollama speaks Ollama's own API. Unlike its OpenAI-compatible one,
// this can set the size of the context, and can be told to refuse a longer
// conversation instead of silently dropping its start.
package ollama

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/openai"
	"claw/internal/model/wire"
)

type object = wire.Object

// A Model is one model of an Ollama server.
type Model struct {
	endpoint *wire.Endpoint
	encoder  wire.Encoder
	noTools  atomic.Bool // it can still chat
}

// New returns the model at an endpoint whose URL lacks /api.
func New(endpoint *wire.Endpoint) *Model {
	endpoint.NotFound = "run: ollama pull " + endpoint.Model
	m := &Model{endpoint: endpoint}
	m.encoder = wire.Encoder{List: "messages", Head: m.head, Items: items}
	return m
}

// Stream implements model.Model.
func (m *Model) Stream(ctx context.Context, req *model.Request, onText func(string)) (model.Response, error) {
	sent := *req
	if m.noTools.Load() {
		sent.Tools = nil
	}
	body := m.encoder.Body(&sent, object{"options": object{"num_ctx": req.Window, "num_predict": req.MaxTokens}})
	a := answer{text: wire.Text{OnText: onText}}
	err := m.endpoint.Stream(ctx, "/api/chat", body, a.read, nil)
	if e, ok := errors.AsType[*model.Error](err); ok && e.Unbilled && len(sent.Tools) > 0 && strings.Contains(e.Message, "does not support tools") {
		m.noTools.Store(true)
		return m.Stream(ctx, req, onText)
	}
	if err != nil {
		return model.Response{}, err
	}
	message := &model.Message{Text: a.text.Finish(), Calls: a.calls}
	if len(a.calls) > 0 && len(a.thinking) > 0 { // chat templates show no other thinking
		message.Reasoning = wire.JSON(string(a.thinking))
	}
	return model.Response{Message: message, Usage: a.usage, Truncated: a.truncated}, nil
}

// Embed implements model.Embedder.
func (m *Model) Embed(ctx context.Context, texts []string, _ bool) ([][]float32, chat.Usage, error) {
	var answer struct {
		Embeddings [][]float32
		Tokens     int `json:"prompt_eval_count"`
	}
	err := m.endpoint.Call(ctx, "/api/embed", object{"model": m.endpoint.Model, "input": texts}, &answer)
	return answer.Embeddings, wire.Usage(answer.Tokens, 0, 0, 0), err
}

func (m *Model) head(system string, tools []model.Tool) (fields, first object) {
	fields = object{"model": m.endpoint.Model, "stream": true, "truncate": false, "shift": false}
	if len(tools) > 0 {
		fields["tools"] = openai.Tools(tools)
	}
	if system != "" {
		first = object{"role": "system", "content": system}
	}
	return fields, first
}

func items(m *model.Message) (items []any) {
	message := object{"role": "user", "content": m.Text}
	for _, result := range m.Results {
		items = append(items, object{"role": "tool", "content": wire.ResultText(result), "tool_name": result.Name, "tool_call_id": result.CallID})
	}
	if m.Role == model.ToolRole && len(m.Images) == 0 {
		return items
	}
	if m.Role == model.Assistant {
		message["role"] = "assistant"
	}
	var thinking string
	if json.Unmarshal(m.Reasoning, &thinking) == nil {
		message["thinking"] = thinking
	}
	var calls []object
	for _, call := range m.Calls {
		calls = append(calls, object{"id": call.ID, "function": object{"name": call.Name, "arguments": wire.Args(call)}})
		message["tool_calls"] = calls
	}
	var images [][]byte
	for _, image := range m.Images {
		images = append(images, image.Data)
		message["images"] = images
	}
	return append(items, message)
}

// An answer is a reply as far as it has streamed.
type answer struct {
	text      wire.Text
	thinking  []byte
	calls     []model.Call
	truncated bool
	usage     chat.Usage
}

func (a *answer) read(data []byte) error {
	var line struct {
		Message struct {
			Content, Thinking string
			Calls             []struct {
				ID       string
				Function struct {
					Name      string
					Arguments json.RawMessage
				}
			} `json:"tool_calls"`
		}
		Done   bool
		Reason string `json:"done_reason"`
		Prompt int    `json:"prompt_eval_count"`
		Output int    `json:"eval_count"`
		Error  json.RawMessage
	}
	if err := json.Unmarshal(data, &line); err != nil {
		return err
	}
	if wire.Present(line.Error) {
		return wire.Failure(data)
	}
	a.thinking = append(a.thinking, line.Message.Thinking...)
	for _, call := range line.Message.Calls {
		a.calls = append(a.calls, model.Call{ID: call.ID, Name: call.Function.Name, Args: string(call.Function.Arguments)})
	}
	if len(a.calls) > wire.MaxCalls {
		return wire.TooLong()
	}
	if err := a.text.Add(line.Message.Content); err != nil || !line.Done {
		return err
	}
	a.truncated, a.usage = line.Reason == "length", wire.Usage(line.Prompt, 0, 0, line.Output)
	return wire.ErrDone
}
