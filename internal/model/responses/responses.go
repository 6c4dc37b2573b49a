// Package responses speaks OpenAI's Responses API. It asks the server to store
// nothing, and sends the whole conversation each time.
package responses

import (
	"context"

	"claw/internal/model"
	"claw/internal/model/openai"
	"claw/internal/model/wire"
)

type object = wire.Object

// A Model is one model behind the Responses API.
type Model struct {
	openai.Media
	encoder wire.Encoder
}

// New returns the model at an endpoint whose URL includes /v1.
func New(endpoint *wire.Endpoint) *Model {
	m := &Model{Media: openai.Media{Endpoint: endpoint}}
	m.encoder = wire.Encoder{List: "input", Head: m.head, Items: items}
	return m
}

// Stream implements model.Model.
func (m *Model) Stream(ctx context.Context, req *model.Request, onText func(string)) (model.Response, error) {
	tail := object{"max_output_tokens": req.MaxTokens}
	if req.CacheKey != "" {
		tail["prompt_cache_key"] = wire.CacheKey(req)
	}
	a := answer{text: wire.Text{OnText: onText}}
	if err := m.Endpoint.Stream(ctx, "/responses", m.encoder.Body(req, tail), a.read, nil); err != nil {
		return model.Response{Usage: a.usage, Unseen: a.unseen}, err
	}
	return a.response()
}

func (m *Model) head(system string, tools []model.Tool) (fields, _ object) {
	fields = object{"model": m.Endpoint.Model, "stream": true, "store": false}
	if system != "" {
		fields["instructions"] = system
	}
	if len(tools) > 0 {
		declared := make([]object, len(tools))
		for i, tool := range tools {
			// Strict would make optional arguments required.
			declared[i] = object{"type": "function", "name": tool.Name, "description": tool.Description, "parameters": wire.Schema(tool), "strict": false}
		}
		fields["tools"] = declared
	}
	return fields, nil
}

func items(m *model.Message) (items []any) {
	if m.Role == model.Assistant {
		return wire.Replay(m, textItem, callItem)
	}
	for _, result := range m.Results {
		items = append(items, object{"type": "function_call_output", "call_id": result.CallID, "output": wire.ResultText(result)})
	}
	var parts []object
	for _, image := range m.Images {
		parts = append(parts, object{"type": "input_image", "image_url": wire.DataURL(image)})
	}
	if m.Text != "" {
		parts = append(parts, object{"type": "input_text", "text": m.Text})
	}
	if parts != nil {
		items = append(items, object{"role": "user", "content": parts})
	}
	return items
}

func textItem(text string) object { return object{"role": "assistant", "content": text} }

func callItem(call model.Call) object {
	return object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": string(wire.Args(call))}
}
