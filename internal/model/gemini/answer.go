package gemini

import (
	"cmp"
	"encoding/json"
	"strings"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/wire"
)

type part struct {
	Text             string
	Thought          bool
	ThoughtSignature string
	FunctionCall     *struct {
		ID, Name string
		Args     json.RawMessage
	}
}

// An answer is a reply as far as it has streamed.
type answer struct {
	text   wire.Text
	run    strings.Builder // unsigned text since the last of parts
	parts  []wire.Part
	calls  []model.Call
	signed bool
	finish string
	usage  chat.Usage
}

func (a *answer) read(data []byte) error {
	var event struct {
		Candidates []struct {
			Content      struct{ Parts []part }
			FinishReason string
		}
		PromptFeedback struct{ BlockReason string }
		UsageMetadata  struct{ PromptTokenCount, CachedContentTokenCount, CandidatesTokenCount, ThoughtsTokenCount int }
		Error          json.RawMessage
	}
	if err := json.Unmarshal(data, &event); err != nil {
		return err
	}
	if wire.Present(event.Error) {
		return wire.Failure(data)
	}
	if u := event.UsageMetadata; u.PromptTokenCount > 0 {
		a.usage = wire.Usage(u.PromptTokenCount, u.CachedContentTokenCount, 0, u.CandidatesTokenCount+u.ThoughtsTokenCount)
	}
	a.finish = cmp.Or(event.PromptFeedback.BlockReason, a.finish)
	for _, candidate := range event.Candidates {
		a.finish = cmp.Or(candidate.FinishReason, a.finish)
		for _, p := range candidate.Content.Parts {
			if err := a.add(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *answer) add(p part) error {
	fields := object{}
	if p.ThoughtSignature != "" {
		a.signed, fields["thoughtSignature"] = true, p.ThoughtSignature
	}
	switch call := p.FunctionCall; {
	case call != nil:
		a.endRun()
		a.calls = append(a.calls, model.Call{ID: call.ID, Name: call.Name, Args: string(call.Args)})
		a.parts = append(a.parts, wire.Part{Call: true, Fields: fields})
	case p.ThoughtSignature != "": // never merged with its neighbours
		a.endRun()
		if fields["text"] = p.Text; p.Thought {
			fields["thought"] = true
		}
		a.parts = append(a.parts, wire.Part{Fields: fields})
	case !p.Thought:
		a.run.WriteString(p.Text)
	}
	if len(a.parts) > 2*wire.MaxCalls {
		return wire.TooLong()
	}
	if p.Thought {
		return nil
	}
	return a.text.Add(p.Text)
}

func (a *answer) endRun() {
	if a.run.Len() > 0 {
		a.parts = append(a.parts, wire.Part{Fields: textPart(a.run.String())})
		a.run.Reset()
	}
}

func (a *answer) response() (model.Response, error) {
	resp := model.Response{Message: &model.Message{Text: a.text.Finish(), Calls: a.calls}, Usage: a.usage}
	switch a.finish {
	case "STOP", "FUNCTION_CALL": // the second from compatible servers
	case "MAX_TOKENS", "CONTINUATION":
		resp.Truncated = true
	case "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "OTHER": // another try usually works
		return resp, &model.Error{Class: model.Overloaded, Message: "the answer ended in " + a.finish}
	default:
		return resp, wire.Declined(a.finish)
	}
	if a.endRun(); a.signed {
		resp.Message.Reasoning = wire.JSON(a.parts)
	}
	return resp, nil
}
