// Package openai speaks OpenAI's chat completions, as many servers offer them.
//
// Those servers differ in small ways. A Model starts from what the address and
// the model's id suggest, and learns the rest from the first refusal.
package openai

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"claw/internal/model"
	"claw/internal/model/wire"
)

// A Model is one model behind chat completions.
type Model struct {
	Media
	dialect atomic.Pointer[dialect]
}

// quirks are the ways in which a server departs from the common form.
type quirks struct {
	completionTokens bool // wants max_completion_tokens for max_tokens
	noUsageOption    bool // refuses stream_options
	reasoningKey     bool // wants reasoning_content beside all calls, even if empty
	signatures       bool // wants a thought signature on each step's first call
	alternate        bool // its chat template refuses two user messages in a row
	cacheMarks       bool // caches only up to a cache_control mark
	cacheKey         bool // takes prompt_cache_key
}

// New returns the model at an endpoint whose URL includes /v1.
func New(endpoint *wire.Endpoint) *Model {
	at := func(host string) bool { return strings.Contains(endpoint.URL, host) }
	m := &Model{Media: Media{endpoint}}
	m.dialect.Store(newDialect(endpoint.Model, quirks{
		completionTokens: at("api.openai.com") || at("openai.azure.com"),
		reasoningKey:     at("api.deepseek.com"),
		signatures:       at("generativelanguage.googleapis.com"),
		cacheMarks:       strings.HasPrefix(endpoint.Model, "anthropic/"),
		cacheKey:         at("api.openai.com"),
	}))
	return m
}

// Stream implements model.Model.
func (m *Model) Stream(ctx context.Context, req *model.Request, onText func(string)) (model.Response, error) {
	const maxLessons = 3 // how often one request is sent again in another dialect
	d := m.dialect.Load()
	for lessons := 0; ; lessons++ {
		resp, err := m.Endpoint.Stream(ctx, "/chat/completions", d.body(req), new(reader), onText)
		learnt := d.learn(err)
		if learnt == d.quirks || lessons == maxLessons {
			return resp, err
		}
		d = newDialect(m.Endpoint.Model, learnt)
		m.dialect.Store(d)
	}
}

// learn returns the quirks that would have avoided a refusal.
func (q quirks) learn(err error) quirks {
	says := func(phrases ...string) bool { return model.RefusedWith(err, phrases...) }
	switch {
	case says("max_completion_tokens") && says("support", "unrecognized", "unknown", "not permitted"):
		q.completionTokens = !q.completionTokens
	case says("stream_options"):
		q.noUsageOption = true
	case says("must be passed back", "reasoning_content is missing"):
		q.reasoningKey = true
	case says("missing a thought_signature"):
		q.signatures = true
	case says("must alternate", "role 'user' after role 'tool'"):
		q.alternate = true
	case says("/v1/responses"):
		refusal, _ := errors.AsType[*model.Error](err)
		refusal.Hint = `set api = "openai-responses"`
	}
	return q
}

// Describe asks a llama.cpp server for its window, and any other for its list of models.
func (m *Model) Describe(ctx context.Context) (model.Info, error) {
	var list struct {
		Data []struct {
			ID         string
			OwnedBy    string `json:"owned_by"`
			VLLM       int    `json:"max_model_len"`
			OpenRouter int    `json:"context_length"`
			Groq       int    `json:"context_window"`
		}
	}
	info := model.Info{Vision: true}
	if err := m.Endpoint.Call(ctx, "/models", nil, &list); err != nil {
		return info, err
	}
	for _, entry := range list.Data {
		if entry.OwnedBy == "llamacpp" {
			return m.props(ctx)
		}
		if entry.ID == m.Endpoint.Model {
			info.Window = max(entry.VLLM, entry.OpenRouter, entry.Groq)
		}
	}
	return info, nil
}

func (m *Model) props(ctx context.Context) (model.Info, error) {
	var props struct {
		Settings struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
		Modalities struct{ Vision bool }
	}
	root := *m.Endpoint
	root.URL = strings.TrimSuffix(root.URL, "/v1")
	err := root.Call(ctx, "/props", nil, &props)
	return model.Info{Window: props.Settings.Window, Vision: props.Modalities.Vision}, err
}
