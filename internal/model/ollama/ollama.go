// Package ollama speaks Ollama's own API. Unlike its OpenAI-compatible one,
// this can set the size of the context, and can be told to refuse a longer
// conversation instead of silently dropping its start.
package ollama

import (
	"context"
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
	resp, err := m.endpoint.Stream(ctx, "/api/chat", body, new(reader), onText)
	if len(sent.Tools) > 0 && model.RefusedWith(err, "does not support tools") {
		m.noTools.Store(true)
		return m.Stream(ctx, req, onText)
	}
	return resp, err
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

func items(m *model.Message) []object {
	if m.Role == model.Assistant {
		return []object{assistantMessage(m)}
	}
	items := wire.Each(m.Results, resultMessage)
	if m.Role == model.ToolRole && len(m.Images) == 0 {
		return items
	}
	message := object{"role": "user", "content": m.Text}
	var images [][]byte
	for _, image := range m.Images {
		images = append(images, image.Data)
	}
	if images != nil {
		message["images"] = images
	}
	return append(items, message)
}

func assistantMessage(m *model.Message) object {
	message := object{"role": "assistant", "content": m.Text}
	if len(m.Reasoning) > 0 {
		message["thinking"] = m.Reasoning
	}
	if len(m.Calls) > 0 {
		message["tool_calls"] = wire.Each(m.Calls, func(call model.Call) object {
			return object{"id": call.ID, "function": object{"name": call.Name, "arguments": wire.Args(call)}}
		})
	}
	return message
}

func resultMessage(result model.Result) object {
	return object{"role": "tool", "content": wire.ResultText(result), "tool_name": result.Name, "tool_call_id": result.CallID}
}
