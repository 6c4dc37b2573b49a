package openai

import (
	"encoding/json"

	"claw/internal/model"
	"claw/internal/model/wire"
)

type object = wire.Object

// A dialect encodes requests for one set of quirks.
type dialect struct {
	quirks
	id      string
	encoder wire.Encoder
}

func newDialect(id string, q quirks) *dialect {
	d := &dialect{quirks: q, id: id}
	d.encoder = wire.Encoder{List: "messages", Head: d.head, Items: d.items, MarkLast: q.cacheMarks}
	return d
}

func (d *dialect) body(req *model.Request) wire.Body {
	limit := "max_tokens"
	if d.completionTokens {
		limit = "max_completion_tokens"
	}
	tail := object{limit: req.MaxTokens}
	if d.cacheKey && req.CacheKey != "" {
		tail["prompt_cache_key"] = wire.CacheKey(req)
	}
	if d.alternate {
		req = &model.Request{System: req.System, Tools: req.Tools, Messages: alternating(req.Messages)}
	}
	return d.encoder.Body(req, tail)
}

func alternating(messages []*model.Message) []*model.Message {
	var out []*model.Message
	for i, m := range messages {
		if i > 0 && m.Role == model.User && messages[i-1].Role != model.Assistant {
			out = append(out, &model.Message{Role: model.Assistant, Text: "…"})
		}
		out = append(out, m)
	}
	return out
}

func (d *dialect) head(system string, tools []model.Tool) (fields, first object) {
	fields = object{"model": d.id, "stream": true}
	if !d.noUsageOption {
		fields["stream_options"] = object{"include_usage": true}
	}
	if len(tools) > 0 {
		fields["tools"] = Tools(tools)
	}
	if system != "" {
		first = object{"role": "system", "content": system}
		if d.cacheMarks {
			wire.MarkMessageCached(first)
		}
	}
	return fields, first
}

// Tools declares tools in the form of chat completions, which Ollama shares.
func Tools(tools []model.Tool) []wire.Object {
	return wire.Each(wire.Declare(tools, "parameters"), func(function object) object { return object{"type": "function", "function": function} })
}

func (d *dialect) items(m *model.Message) []object {
	items := wire.Each(m.Results, resultMessage)
	switch {
	case m.Role == model.Assistant:
		return []object{d.assistant(m)}
	case len(m.Images) > 0: // a tool's too come from the user, as a tool message holds only text
		return append(items, object{"role": "user", "content": wire.Content(m, imagePart, wire.TextBlock)})
	case m.Role == model.User:
		return []object{{"role": "user", "content": m.Text}}
	}
	return items
}

func resultMessage(result model.Result) object {
	return object{"role": "tool", "tool_call_id": result.CallID, "content": wire.ResultText(result)}
}

func imagePart(image model.Image) object {
	return object{"type": "image_url", "image_url": object{"url": wire.DataURL(image)}}
}

func (d *dialect) assistant(m *model.Message) object {
	message := object{"role": "assistant", "content": m.Text}
	if len(m.Calls) == 0 {
		return message
	}
	if d.reasoningKey {
		message["reasoning_content"] = ""
	}
	merge(message, m.Reasoning)
	calls := make([]object, len(m.Calls))
	for i, call := range m.Calls {
		calls[i] = object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": string(wire.Args(call))}}
		if i == 0 && d.signatures {
			calls[i]["extra_content"] = object{"google": object{"thought_signature": wire.NoSignature}}
		}
		merge(calls[i], call.Opaque)
	}
	message["tool_calls"] = calls
	return message
}

// merge gives the server its own fields back.
func merge(into object, kept json.RawMessage) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(kept, &fields) // mostly there are none
	for name, value := range fields {
		into[name] = value
	}
}
