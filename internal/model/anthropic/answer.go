package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"claw/internal/chat"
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

func (u usage) neutral() chat.Usage {
	return wire.Usage(u.Input+u.CacheRead+u.CacheWrite, u.CacheRead, u.CacheWrite, u.Output)
}

type block struct {
	Type, ID, Name, Text, Thinking, Signature, Data string
	Input                                           json.RawMessage

	streamed []byte // text, thinking or arguments
}

// An answer is a reply as far as it has streamed.
type answer struct {
	text    wire.Text
	blocks  []*block
	byIndex map[int]*block
	unseen  int
	stop    string
	usage   usage
}

func (a *answer) read(data []byte) error {
	var event struct {
		Type    string
		Index   int
		Message struct{ Usage *usage }
		Usage   *usage
		Block   *block `json:"content_block"`
		Delta   struct {
			Text, Thinking, Signature string
			JSON                      string `json:"partial_json"`
			Stop                      string `json:"stop_reason"`
		}
	}
	event.Usage, event.Message.Usage = &a.usage, &a.usage
	if err := json.Unmarshal(data, &event); err != nil {
		return err
	}
	switch event.Type {
	case "content_block_start":
		return a.open(event.Index, event.Block)
	case "content_block_delta":
		b, d := a.byIndex[event.Index], event.Delta
		if b == nil {
			return errors.New("a delta came before its block")
		}
		b.streamed = append(b.streamed, cmp.Or(d.Text, d.Thinking, d.JSON)...)
		b.Signature += d.Signature
		a.unseen += len(d.Thinking) + len(d.JSON)
		return a.text.Add(d.Text)
	case "message_delta":
		a.stop = cmp.Or(event.Delta.Stop, a.stop)
	case "message_stop":
		return wire.ErrDone
	case "error":
		return wire.Failure(data)
	}
	return nil
}

func (a *answer) open(index int, b *block) error {
	if b == nil {
		return errors.New("a block began with no content")
	}
	if len(a.blocks) == 2*wire.MaxCalls {
		return wire.TooLong()
	}
	b.streamed = []byte(cmp.Or(b.Text, b.Thinking))
	a.blocks, a.byIndex[index] = append(a.blocks, b), b
	return a.text.Add(b.Text)
}

func (a *answer) response() (model.Response, error) {
	m := &model.Message{Text: a.text.Finish()}
	resp := model.Response{Message: m, Usage: a.usage.neutral(), Truncated: a.stop == "max_tokens" || a.stop == "model_context_window_exceeded"}
	if a.stop == "refusal" || a.stop == "schema_enforcement_failed" {
		return resp, wire.Declined(a.stop)
	}
	var parts []wire.Part
	signed := false
	for _, b := range a.blocks {
		streamed := string(b.streamed)
		switch {
		case b.Type == "text" && strings.TrimSpace(streamed) != "":
			parts = append(parts, wire.Part{Fields: textBlock(streamed)})
		case b.Type == "tool_use":
			m.Calls = append(m.Calls, model.Call{ID: b.ID, Name: b.Name, Args: cmp.Or(streamed, string(b.Input))})
			parts = append(parts, wire.Part{Call: true})
		case b.Type == "thinking":
			signed, parts = true, append(parts, wire.Part{Fields: object{"type": b.Type, "thinking": streamed, "signature": b.Signature}})
		case b.Type == "redacted_thinking":
			signed, parts = true, append(parts, wire.Part{Fields: object{"type": b.Type, "data": b.Data}})
		}
	}
	if signed {
		m.Reasoning = wire.JSON(parts)
	}
	return resp, nil
}
