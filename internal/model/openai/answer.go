package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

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
	Extra any `json:"extra_content"`
}

func (d callDelta) arguments() (piece string) {
	if json.Unmarshal(d.Function.Arguments, &piece) != nil {
		return string(d.Function.Arguments)
	}
	return piece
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

type reader struct {
	wire.Answer
	partial      []partialCall
	reasoningKey string
	reasoning    []byte
	details      []detail
	finish       string
}

type partialCall struct {
	model.Call
	index *int
	args  []byte
}

func (c *partialCall) isWhole() bool {
	return bytes.HasSuffix(bytes.TrimSpace(c.args), []byte("}")) && json.Valid(c.args)
}

func (r *reader) Read(event []byte) error {
	if string(event) == "[DONE]" {
		return wire.ErrDone
	}
	var c chunk
	if err := json.Unmarshal(event, &c); err != nil {
		return err
	}
	r.count(c.Usage)
	if wire.Present(c.Error) {
		return wire.Failure(event)
	}
	if len(c.Choices) == 0 {
		return nil
	}
	choice := &c.Choices[0]
	r.count(choice.Usage)
	r.finish = cmp.Or(choice.Finish, r.finish)
	r.Complete = r.finish != "" // not every server sends [DONE]
	r.reason(&choice.Delta)
	for _, call := range choice.Delta.Calls {
		if err := r.extend(call); err != nil {
			return err
		}
	}
	return r.Text.Add(choice.Delta.Content.text + choice.Delta.Refusal)
}

func (r *reader) count(u *usage) {
	if u != nil {
		// Some servers leave reasoning out of the completion, but not out of the total.
		r.Usage = wire.Usage(u.Prompt, u.Details.Cached, u.Details.Written, max(u.Completion, u.Total-u.Prompt))
	}
}

func (r *reader) reason(d *delta) {
	for _, piece := range d.ReasoningDetails {
		r.addDetail(piece)
	}
	switch {
	case d.ReasoningContent != "":
		r.reasoningKey = "reasoning_content"
	case d.Reasoning != "":
		r.reasoningKey = "reasoning"
	case d.ReasoningText != "":
		r.reasoningKey = "reasoning_text"
	}
	piece := cmp.Or(d.ReasoningContent, d.Reasoning, d.ReasoningText)
	r.reasoning = append(r.reasoning, piece...)
	r.Unseen += len(piece)
}

// A detail is one block of OpenRouter's reasoning. Its signature covers its whole text, which streams in pieces.
type detail struct {
	fields object
	text   []byte
}

// takes reports whether a piece continues the block.
func (d detail) takes(piece object) bool {
	const streamed = "reasoning.text"
	return piece["type"] == streamed && d.fields["type"] == streamed && d.fields["signature"] == nil
}

func (r *reader) addDetail(piece object) {
	if len(r.details) == 0 || !r.details[len(r.details)-1].takes(piece) {
		r.details = append(r.details, detail{fields: object{}})
	}
	last := &r.details[len(r.details)-1]
	for name, value := range piece {
		if text, ok := value.(string); ok && name == "text" {
			last.text = append(last.text, text...)
		} else if value != nil && value != "" {
			last.fields[name] = value
		}
	}
}

func (d detail) whole() object {
	if len(d.text) > 0 {
		d.fields["text"] = string(d.text)
	}
	return d.fields
}

// extend adds a piece to the call that it belongs to.
func (r *reader) extend(d callDelta) error {
	call := r.find(d)
	if call == nil {
		if len(r.partial) == wire.MaxCalls {
			return wire.TooLong()
		}
		r.partial = append(r.partial, partialCall{Call: model.Call{ID: d.ID}, index: d.Index})
		call = &r.partial[len(r.partial)-1]
	}
	call.Name = cmp.Or(call.Name, d.Function.Name)
	if d.Extra != nil {
		call.Opaque = wire.JSON(object{"extra_content": d.Extra})
	}
	piece := d.arguments()
	call.args = append(call.args, piece...)
	r.Unseen += len(piece)
	return nil
}

// find is the call that a piece continues, or nil. Servers leave out ids and
// indexes, or give every call the same.
func (r *reader) find(d callDelta) *partialCall {
	for i := range slices.Backward(r.partial) {
		call := &r.partial[i]
		otherID := d.ID != "" && d.ID != call.ID
		otherIndex := d.Index != nil && call.index != nil && *d.Index != *call.index
		if otherID || otherIndex {
			continue
		}
		if d.ID == "" && d.Function.Name != "" && d.arguments() != "" && call.isWhole() {
			return nil // this is another
		}
		return call
	}
	return nil
}

func (r *reader) Finish() error {
	switch r.finish {
	case "length":
		r.Truncated = true
	case "content_filter":
		return wire.Declined("its content filter stopped it")
	case "error", "insufficient_system_resource":
		return &model.Error{Class: model.Overloaded, Message: "the server gave up in mid-answer"}
	}
	for _, call := range r.partial {
		call.Args = string(call.args)
		r.Calls = append(r.Calls, call.Call)
	}
	switch {
	case len(r.Calls) == 0: // servers want reasoning back only where it led to calls
	case len(r.details) > 0:
		r.Reasoning = wire.JSON(object{"reasoning_details": wire.Each(r.details, detail.whole)})
	case len(r.reasoning) > 0:
		r.Reasoning = wire.JSON(object{r.reasoningKey: string(r.reasoning)})
	}
	return nil
}
