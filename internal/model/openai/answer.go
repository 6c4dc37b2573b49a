package openai

import (
	"cmp"
	"encoding/json"
	"slices"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/wire"
)

type chunk struct {
	Choices []struct {
		Delta  delta  `json:"delta"`
		Finish string `json:"finish_reason"`
		Usage  *usage `json:"usage"` // Moonshot's place for it
	} `json:"choices"`
	Usage *usage          `json:"usage"`
	Error json.RawMessage `json:"error"`
}

type delta struct {
	Content          content     `json:"content"`
	Refusal          string      `json:"refusal"`
	ReasoningContent string      `json:"reasoning_content"`
	Reasoning        string      `json:"reasoning"`
	ReasoningText    string      `json:"reasoning_text"`
	ReasoningDetails []object    `json:"reasoning_details"`
	Calls            []callDelta `json:"tool_calls"`
}

// content is a string, or as Mistral may send it, a list of parts.
type content struct{ text string }

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		c.text += part.Text
	}
	return err
}

type callDelta struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"` // a piece in a string, or the whole object
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content"`
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached  int `json:"cached_tokens"`
		Written int `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
}

// An answer is a reply as far as it has streamed.
type answer struct {
	text         wire.Text
	calls        []partialCall
	reasoningKey string
	reasoning    []byte
	details      []detail
	unseen       int
	finish       string
	usage        chat.Usage
}

type partialCall struct {
	model.Call
	index *int
	args  []byte
}

func (a *answer) read(event []byte) error {
	if string(event) == "[DONE]" {
		return wire.ErrDone
	}
	var c chunk
	if err := json.Unmarshal(event, &c); err != nil {
		return err
	}
	a.count(c.Usage)
	if wire.Present(c.Error) {
		return wire.Failure(event)
	}
	if len(c.Choices) == 0 {
		return nil
	}
	choice := &c.Choices[0]
	a.count(choice.Usage)
	a.finish = cmp.Or(choice.Finish, a.finish)
	a.reason(&choice.Delta)
	for _, call := range choice.Delta.Calls {
		if err := a.extend(call); err != nil {
			return err
		}
	}
	return a.text.Add(choice.Delta.Content.text + choice.Delta.Refusal)
}

func (a *answer) count(u *usage) {
	if u != nil {
		// Some servers leave reasoning out of the completion, but not out of the total.
		a.usage = wire.Usage(u.Prompt, u.Details.Cached, u.Details.Written, max(u.Completion, u.Total-u.Prompt))
	}
}

func (a *answer) reason(d *delta) {
	for _, piece := range d.ReasoningDetails {
		a.addDetail(piece)
	}
	switch {
	case d.ReasoningContent != "":
		a.reasoningKey = "reasoning_content"
	case d.Reasoning != "":
		a.reasoningKey = "reasoning"
	case d.ReasoningText != "":
		a.reasoningKey = "reasoning_text"
	}
	piece := cmp.Or(d.ReasoningContent, d.Reasoning, d.ReasoningText)
	a.reasoning, a.unseen = append(a.reasoning, piece...), a.unseen+len(piece)
}

// A detail is one block of OpenRouter's reasoning. Its signature covers its whole text, which streams in pieces.
type detail struct {
	fields object
	text   []byte
}

func (a *answer) addDetail(piece object) {
	const streamed = "reasoning.text"
	if n := len(a.details); n == 0 || piece["type"] != streamed || a.details[n-1].fields["type"] != streamed || a.details[n-1].fields["signature"] != nil {
		a.details = append(a.details, detail{fields: object{}})
	}
	last := &a.details[len(a.details)-1]
	for name, value := range piece {
		if text, ok := value.(string); ok && name == "text" {
			last.text = append(last.text, text...)
		} else if value != nil && value != "" {
			last.fields[name] = value
		}
	}
}

func (d detail) MarshalJSON() ([]byte, error) {
	if len(d.text) > 0 {
		d.fields["text"] = string(d.text)
	}
	return json.Marshal(d.fields)
}

// extend adds a piece to the call that it belongs to.
func (a *answer) extend(d callDelta) error {
	call := a.find(d)
	if call == nil {
		if len(a.calls) == wire.MaxCalls {
			return wire.TooLong()
		}
		a.calls = append(a.calls, partialCall{Call: model.Call{ID: d.ID}, index: d.Index})
		call = &a.calls[len(a.calls)-1]
	}
	call.Name = cmp.Or(call.Name, d.Function.Name)
	if wire.Present(d.Extra) {
		call.Opaque = wire.JSON(object{"extra_content": d.Extra})
	}
	var piece string
	if raw := d.Function.Arguments; json.Unmarshal(raw, &piece) != nil {
		piece = string(raw)
	}
	call.args, a.unseen = append(call.args, piece...), a.unseen+len(piece)
	return nil
}

// find is the call that a piece continues, or nil. Servers leave out ids and
// indexes, or give every call the same.
func (a *answer) find(d callDelta) *partialCall {
	for i := range slices.Backward(a.calls) {
		call := &a.calls[i]
		if d.ID != "" && d.ID != call.ID || d.Index != nil && call.index != nil && *d.Index != *call.index {
			continue
		}
		if d.ID == "" && d.Function.Name != "" && wire.Present(d.Function.Arguments) && string(d.Function.Arguments) != `""` && json.Valid(call.args) {
			return nil // that one is whole, and this is another
		}
		return call
	}
	return nil
}

func (a *answer) response() (model.Response, error) {
	resp := model.Response{Message: &model.Message{Text: a.text.Finish()}, Usage: a.usage, Truncated: a.finish == "length"}
	switch a.finish {
	case "content_filter":
		return resp, wire.Declined("its content filter stopped it")
	case "error", "insufficient_system_resource":
		return resp, &model.Error{Class: model.Overloaded, Message: "the server gave up in mid-answer"}
	}
	for _, call := range a.calls {
		call.Args = string(call.args)
		resp.Message.Calls = append(resp.Message.Calls, call.Call)
	}
	// Servers want reasoning back only where it led to calls.
	if len(a.calls) > 0 && len(a.details) > 0 {
		resp.Message.Reasoning = wire.JSON(object{"reasoning_details": a.details})
	} else if len(a.calls) > 0 && len(a.reasoning) > 0 {
		resp.Message.Reasoning = wire.JSON(object{a.reasoningKey: string(a.reasoning)})
	}
	return resp, nil
}
