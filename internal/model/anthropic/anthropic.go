// Package anthropic speaks Anthropic's Messages API, with prompt caching and thinking.
package anthropic

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"claw/internal/model"
	"claw/internal/model/wire"
)

type object = wire.Object

// A Model is one model behind the Messages API.
type Model struct {
	endpoint *wire.Endpoint
	// A mark on the request as a whole leaves each message the same bytes for
	// good. Some compatible servers know only marks on blocks.
	marksRequest, marksBlock wire.Encoder
	blockMarks               atomic.Bool
}

// New returns the model at an endpoint whose URL lacks /v1.
func New(endpoint *wire.Endpoint) *Model {
	// Requests are valid under 2026-10-21 too, but every compatible server knows this version.
	endpoint.KeyHeader, endpoint.Header = "X-Api-Key", http.Header{"Anthropic-Version": {"2023-06-01"}}
	m := &Model{endpoint: endpoint}
	m.marksRequest = wire.Encoder{List: "messages", Head: m.head, Items: items}
	m.marksBlock = wire.Encoder{List: "messages", Head: m.head, Items: items, Last: markedItems}
	return m
}

// Stream implements model.Model.
func (m *Model) Stream(ctx context.Context, req *model.Request, onText func(string)) (model.Response, error) {
	encoder, tail := &m.marksBlock, object{"max_tokens": req.MaxTokens}
	if !m.blockMarks.Load() {
		encoder, tail["cache_control"] = &m.marksRequest, mark()
	}
	a := answer{text: wire.Text{OnText: onText}, byIndex: map[int]*block{}}
	err := m.endpoint.Stream(ctx, "/v1/messages", encoder.Body(req, tail), a.read, nil)
	if err == nil {
		return a.response()
	}
	if e, ok := errors.AsType[*model.Error](err); ok && e.Unbilled && encoder == &m.marksRequest && strings.Contains(e.Message, "cache_control") {
		m.blockMarks.Store(true)
		return m.Stream(ctx, req, onText)
	}
	return model.Response{Usage: a.usage.neutral(), Unseen: a.unseen}, err
}

// Describe asks the server for the model's limits.
func (m *Model) Describe(ctx context.Context) (model.Info, error) {
	var told struct {
		Window    int `json:"max_input_tokens"`
		MaxOutput int `json:"max_tokens"`
	}
	err := m.endpoint.Call(ctx, "/v1/models/"+url.PathEscape(m.endpoint.Model), nil, &told)
	return model.Info{Window: told.Window, MaxOutput: told.MaxOutput, Vision: true}, err
}

func mark() object { return object{"type": "ephemeral"} }

// head ends in a mark of its own, so that a new conversation starts from the cache.
func (m *Model) head(system string, tools []model.Tool) (fields, _ object) {
	fields = object{"model": m.endpoint.Model, "stream": true}
	if system != "" {
		fields["system"] = []object{{"type": "text", "text": system, "cache_control": mark()}}
	}
	if len(tools) > 0 {
		declared := make([]object, len(tools))
		for i, tool := range tools {
			declared[i] = object{"name": tool.Name, "description": tool.Description, "input_schema": wire.Schema(tool)}
		}
		fields["tools"] = declared
	}
	return fields, nil
}

func items(m *model.Message) []any {
	if m.Role == model.Assistant {
		return []any{object{"role": "assistant", "content": wire.Replay(m, textBlock, callBlock)}}
	}
	return []any{object{"role": "user", "content": userBlocks(m)}}
}

func markedItems(m *model.Message) []any {
	blocks := userBlocks(m) // a repaired conversation never ends with the assistant
	blocks[len(blocks)-1]["cache_control"] = mark()
	return []any{object{"role": "user", "content": blocks}}
}

func userBlocks(m *model.Message) (blocks []object) {
	for _, result := range m.Results {
		block := object{"type": "tool_result", "tool_use_id": result.CallID, "content": result.Text}
		if result.Failed {
			block["is_error"] = true
		}
		blocks = append(blocks, block)
	}
	for _, image := range m.Images {
		blocks = append(blocks, object{"type": "image", "source": object{"type": "base64", "media_type": image.MIME, "data": image.Data}})
	}
	if m.Text != "" {
		blocks = append(blocks, textBlock(m.Text))
	}
	return blocks
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func callBlock(call model.Call) object {
	return object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": wire.Args(call)}
}
