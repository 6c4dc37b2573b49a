package responses

import (
	"encoding/json"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/wire"
)

type outcome struct {
	Error      json.RawMessage
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Usage      struct {
		Input   int `json:"input_tokens"`
		Output  int `json:"output_tokens"`
		Details struct {
			Cached  int `json:"cached_tokens"`
			Written int `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
	}
}

// An answer is a reply as far as it has streamed.
type answer struct {
	text       wire.Text
	wrote      bool
	unseen     int
	items      []object
	incomplete bool
	reason     string
	usage      chat.Usage
}

func (a *answer) read(data []byte) error {
	var event struct {
		Type     string
		Delta    any // text, in the events that matter here
		Item     object
		Response outcome
		Error    json.RawMessage
	}
	if err := json.Unmarshal(data, &event); err != nil {
		return err
	}
	piece, _ := event.Delta.(string)
	switch event.Type {
	case "response.function_call_arguments.delta", "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		a.unseen += len(piece)
	case "response.output_text.delta", "response.refusal.delta":
		a.wrote = true
		return a.text.Add(piece)
	case "response.output_item.added":
		if a.wrote && event.Item["type"] == "message" { // the answer, after commentary
			return a.text.Add("\n\n")
		}
	case "response.output_item.done":
		if a.items = append(a.items, event.Item); len(a.items) > 2*wire.MaxCalls {
			return wire.TooLong()
		}
	case "response.completed", "response.incomplete", "response.failed":
		u := event.Response.Usage
		a.usage = wire.Usage(u.Input, u.Details.Cached, u.Details.Written, u.Output)
		a.incomplete, a.reason = event.Type == "response.incomplete", event.Response.Incomplete.Reason
		if event.Type == "response.failed" {
			return wire.Failure(event.Response.Error)
		}
		return wire.ErrDone
	}
	if event.Type == "error" || wire.Present(event.Error) {
		return wire.Failure(data)
	}
	return nil
}

func (a *answer) response() (model.Response, error) {
	m := &model.Message{Text: a.text.Finish()}
	resp := model.Response{Message: m, Usage: a.usage, Truncated: a.incomplete}
	if a.reason == "content_filter" {
		return resp, wire.Declined("its content filter stopped it")
	}
	var parts []wire.Part
	worthKeeping, replayable, end := false, true, 0
	for _, item := range a.items {
		field := func(name string) string { s, _ := item[name].(string); return s }
		switch field("type") {
		case "reasoning":
			// Without its content the server would look the item up, and the ids after it too.
			worthKeeping, replayable = true, replayable && field("encrypted_content") != ""
			parts = append(parts, wire.Part{Fields: item})
			continue
		case "message":
			worthKeeping = worthKeeping || field("phase") != ""
			parts = append(parts, wire.Part{Fields: item})
		case "function_call":
			m.Calls = append(m.Calls, model.Call{ID: field("call_id"), Name: field("name"), Args: field("arguments")})
			parts = append(parts, wire.Part{Call: true, Fields: object{"id": item["id"]}})
		}
		end = len(parts) // reasoning that nothing follows cannot be sent back
	}
	if worthKeeping && replayable {
		m.Reasoning = wire.JSON(parts[:end])
	}
	return resp, nil
}
