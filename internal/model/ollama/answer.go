package ollama

import (
	"encoding/json"

	"claw/internal/model"
	"claw/internal/model/wire"
)

type reader struct {
	wire.Answer
	thinking []byte
}

func (r *reader) Read(data []byte) error {
	var line struct {
		Message struct {
			Content, Thinking string
			Calls             []struct {
				ID       string
				Function struct {
					Name      string
					Arguments json.RawMessage
				}
			} `json:"tool_calls"`
		}
		Done   bool
		Reason string `json:"done_reason"`
		Prompt int    `json:"prompt_eval_count"`
		Output int    `json:"eval_count"`
		Error  json.RawMessage
	}
	if err := json.Unmarshal(data, &line); err != nil {
		return err
	}
	if wire.Present(line.Error) {
		return wire.Failure(data)
	}
	r.thinking = append(r.thinking, line.Message.Thinking...)
	r.Unseen += len(line.Message.Thinking)
	for _, call := range line.Message.Calls {
		r.Calls = append(r.Calls, model.Call{ID: call.ID, Name: call.Function.Name, Args: string(call.Function.Arguments)})
		r.Unseen += len(call.Function.Arguments)
	}
	if err := r.Text.Add(line.Message.Content); err != nil || !line.Done {
		return err
	}
	r.Truncated, r.Usage = line.Reason == "length", wire.Usage(line.Prompt, 0, 0, line.Output)
	return wire.ErrDone
}

func (r *reader) Finish() error {
	if len(r.Calls) > 0 && len(r.thinking) > 0 { // chat templates show no other thinking
		r.Reasoning = wire.JSON(string(r.thinking))
	}
	return nil
}
