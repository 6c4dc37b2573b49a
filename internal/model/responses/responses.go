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
	return m.Endpoint.Stream(ctx, "/responses", m.encoder.Body(req, tail), new(reader), onText)
}

func (m *Model) head(system string, tools []model.Tool) (fields, _ object) {
	fields = object{"model": m.Endpoint.Model, "stream": true, "store": false}
	if system != "" {
		fields["instructions"] = system
	}
	if len(tools) > 0 {
		declared := wire.Declare(tools, "parameters")
		for _, tool := range declared {
			tool["type"], tool["strict"] = "function", false // strict would make optional arguments required
		}
		fields["tools"] = declared
	}
	return fields, nil
}

func items(m *model.Message) []object {
	if m.Role == model.Assistant {
		return wire.Replay(m, textItem, callItem)
	}
	items := wire.Each(m.Results, resultItem)
	if parts := wire.Content(m, imagePart, textPart); parts != nil {
		items = append(items, object{"role": "user", "content": parts})
	}
	return items
}

func textPart(text string) object { return object{"type": "input_text", "text": text} }

func imagePart(image model.Image) object {
	return object{"type": "input_image", "image_url": wire.DataURL(image)}
}

func resultItem(result model.Result) object {
	return object{"type": "function_call_output", "call_id": result.CallID, "output": wire.ResultText(result)}
}

// textItem names its type, without which OpenAI takes it but llama.cpp does not.
func textItem(text string) object {
	return object{"type": "message", "role": "assistant", "content": text}
}

func callItem(call model.Call) object {
	return object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": string(wire.Args(call))}
}
