// Package anthropic speaks Anthropic's Messages API, with prompt caching and thinking.
package anthropic

import (
	"context"
	"net/http"
	"net/url"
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

// New returns the model at an endpoint whose URL lacks /v1. A key that belongs to no one workspace needs the id of one.
func New(endpoint *wire.Endpoint, workspaceID string) *Model {
	// Requests are valid under 2026-10-21 too, but every compatible server knows this version.
	endpoint.KeyHeader, endpoint.Header = "X-Api-Key", http.Header{"Anthropic-Version": {"2023-06-01"}}
	if workspaceID != "" {
		endpoint.Header.Set("Anthropic-Workspace-Id", workspaceID)
	}
	m := &Model{endpoint: endpoint}
	m.marksRequest = wire.Encoder{List: "messages", Head: m.head, Items: items}
	m.marksBlock = wire.Encoder{List: "messages", Head: m.head, Items: items, MarkLast: true}
	return m
}

// Stream implements model.Model.
func (m *Model) Stream(ctx context.Context, req *model.Request, onText func(string)) (model.Response, error) {
	send := func(body wire.Body) (model.Response, error) {
		return m.endpoint.Stream(ctx, "/v1/messages", body, &reader{byIndex: map[int]*block{}}, onText)
	}
	if !m.blockMarks.Load() {
		resp, err := send(m.marksRequest.Body(req, wire.MarkCached(object{"max_tokens": req.MaxTokens})))
		if !model.RefusedWith(err, "cache_control") {
			return resp, err
		}
		m.blockMarks.Store(true)
	}
	return send(m.marksBlock.Body(req, object{"max_tokens": req.MaxTokens}))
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

// head ends in a mark of its own, so that a new conversation starts from the cache.
func (m *Model) head(system string, tools []model.Tool) (fields, _ object) {
	fields = object{"model": m.endpoint.Model, "stream": true}
	if system != "" {
		fields["system"] = []object{wire.MarkCached(wire.TextBlock(system))}
	}
	if len(tools) > 0 {
		fields["tools"] = wire.Declare(tools, "input_schema")
	}
	return fields, nil
}

func items(m *model.Message) []object {
	if m.Role == model.Assistant {
		return []object{{"role": "assistant", "content": wire.Replay(m, wire.TextBlock, callBlock)}}
	}
	blocks := append(wire.Each(m.Results, resultBlock), wire.Content(m, imageBlock, wire.TextBlock)...)
	return []object{{"role": "user", "content": blocks}}
}

func resultBlock(result model.Result) object {
	block := object{"type": "tool_result", "tool_use_id": result.CallID, "content": result.Text}
	if result.Failed {
		block["is_error"] = true
	}
	return block
}

func imageBlock(image model.Image) object {
	return object{"type": "image", "source": object{"type": "base64", "media_type": image.MIME, "data": image.Data}}
}

func callBlock(call model.Call) object {
	return object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": wire.Args(call)}
}
