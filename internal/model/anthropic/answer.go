package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"claw/internal/model"
	"claw/internal/model/wire"
)

// usage is cumulative, so each event is decoded over the last. A null leaves its field alone.
type usage struct {
	Input      int `json:"input_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
	Output     int `json:"output_tokens"`
}

type block struct {
	Type, ID, Name, Text, Thinking, Signature, Data string
	Input                                           json.RawMessage

	streamed  []byte // text, thinking or arguments
	signature []byte
}

type delta struct {
	Text, Thinking, Signature string
	JSON                      string `json:"partial_json"`
	Stop                      string `json:"stop_reason"`
}

type reader struct {
	wire.Answer
	blocks  []*block
	byIndex map[int]*block
	calls   int
	stop    string
	usage   usage
}

func (r *reader) Read(data []byte) error {
	var event struct {
		Type    string
		Index   int
		Message struct{ Usage *usage }
		Usage   *usage
		Block   *block `json:"content_block"`
		Delta   delta
	}
	u := &r.usage
	event.Usage, event.Message.Usage = u, u
	if err := json.Unmarshal(data, &event); err != nil {
		return err
	}
	r.Usage = wire.Usage(u.Input+u.CacheRead+u.CacheWrite, u.CacheRead, u.CacheWrite, u.Output)
	switch event.Type {
	case "content_block_start":
		return r.open(event.Index, event.Block)
	case "content_block_delta":
		return r.extend(r.byIndex[event.Index], event.Delta)
	case "message_delta":
		r.stop = cmp.Or(event.Delta.Stop, r.stop)
	case "message_stop":
		return wire.ErrDone
	case "error":
		return wire.Failure(data)
	}
	return nil
}

func (r *reader) open(index int, b *block) error {
	if b == nil {
		return errors.New("a block began with no content")
	}
	if b.Type == "tool_use" {
		r.calls++
	}
	if len(r.blocks) == wire.MaxParts || r.calls > wire.MaxCalls {
		return wire.TooLong()
	}
	r.blocks, r.byIndex[index] = append(r.blocks, b), b
	return r.extend(b, delta{Text: b.Text, Thinking: b.Thinking, Signature: b.Signature})
}

func (r *reader) extend(b *block, d delta) error {
	if b == nil {
		return errors.New("a delta came before its block")
	}
	b.streamed = append(b.streamed, cmp.Or(d.Text, d.Thinking, d.JSON)...)
	b.signature = append(b.signature, d.Signature...)
	r.Unseen += len(d.Thinking) + len(d.JSON)
	return r.Text.Add(d.Text)
}

func (r *reader) Finish() error {
	switch r.stop {
	case "refusal", "schema_enforcement_failed":
		return wire.Declined(r.stop)
	case "max_tokens", "model_context_window_exceeded":
		r.Truncated = true
	}
	signed := false
	for _, b := range r.blocks {
		streamed := string(b.streamed)
		switch b.Type {
		case "text":
			if strings.TrimSpace(streamed) != "" { // the API takes no blank block back
				r.AddPart(wire.TextBlock(streamed))
			}
		case "tool_use":
			r.AddCall(model.Call{ID: b.ID, Name: b.Name, Args: cmp.Or(streamed, string(b.Input))}, nil)
		case "thinking":
			signed = true
			r.AddPart(object{"type": b.Type, "thinking": streamed, "signature": string(b.signature)})
		case "redacted_thinking":
			signed = true
			r.AddPart(object{"type": b.Type, "data": b.Data})
		}
	}
	if signed {
		r.Reasoning = wire.JSON(r.Parts)
	}
	return nil
}
