package responses

import (
	"encoding/json"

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

type reader struct {
	wire.Answer
	wrote  bool
	reason string // why the answer is incomplete

	keep     int  // the parts up to the last message or call: reasoning that nothing follows cannot be sent back
	special  bool // the parts say more than the text and the calls do
	withheld bool // reasoning came without its content, so the server would look it up, and the ids after it too
}

func (r *reader) Read(data []byte) error {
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
	if event.Type == "error" || wire.Present(event.Error) {
		return wire.Failure(data)
	}
	piece, _ := event.Delta.(string)
	switch event.Type {
	case "response.function_call_arguments.delta", "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		r.Unseen += len(piece)
	case "response.output_text.delta", "response.refusal.delta":
		r.wrote = true
		return r.Text.Add(piece)
	case "response.output_item.added":
		if r.wrote && event.Item["type"] == "message" { // the answer, after commentary
			return r.Text.Add("\n\n")
		}
	case "response.output_item.done":
		r.add(event.Item)
	case "response.completed", "response.incomplete", "response.failed":
		u := event.Response.Usage
		r.Usage = wire.Usage(u.Input, u.Details.Cached, u.Details.Written, u.Output)
		r.Truncated, r.reason = event.Type == "response.incomplete", event.Response.Incomplete.Reason
		if event.Type == "response.failed" {
			return wire.Failure(event.Response.Error)
		}
		return wire.ErrDone
	}
	return nil
}

func (r *reader) add(item object) {
	field := func(name string) string { s, _ := item[name].(string); return s }
	switch field("type") {
	case "reasoning":
		r.AddPart(item)
		r.special = true
		r.withheld = r.withheld || field("encrypted_content") == ""
	case "message":
		r.AddPart(item)
		r.special = r.special || field("phase") != ""
		r.keep = len(r.Parts)
	case "function_call":
		kept := object{}
		if id := field("id"); id != "" {
			kept["id"] = id
		}
		r.AddCall(model.Call{ID: field("call_id"), Name: field("name"), Args: field("arguments")}, kept)
		r.keep = len(r.Parts)
	}
}

func (r *reader) Finish() error {
	if r.reason == "content_filter" {
		return wire.Declined("its content filter stopped it")
	}
	if r.special && !r.withheld {
		r.Reasoning = wire.JSON(r.Parts[:r.keep])
	}
	return nil
}
