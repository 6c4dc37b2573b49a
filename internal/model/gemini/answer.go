package gemini

import (
	"cmp"
	"encoding/json"
	"strings"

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

type reader struct {
	wire.Answer
	unsigned strings.Builder // text since the last of Parts
	signed   bool
	finish   string
}

func (r *reader) Read(data []byte) error {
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
		r.Usage = wire.Usage(u.PromptTokenCount, u.CachedContentTokenCount, 0, u.CandidatesTokenCount+u.ThoughtsTokenCount)
	}
	r.finish = cmp.Or(event.PromptFeedback.BlockReason, r.finish)
	for _, candidate := range event.Candidates {
		r.finish = cmp.Or(candidate.FinishReason, r.finish)
		for _, p := range candidate.Content.Parts {
			if err := r.add(p); err != nil {
				return err
			}
		}
	}
	r.Complete = r.finish != "" // no event marks the end, and the usage may trail this one
	return nil
}

func (r *reader) add(p part) error {
	fields := object{}
	if p.ThoughtSignature != "" {
		r.signed, fields["thoughtSignature"] = true, p.ThoughtSignature
	}
	switch call := p.FunctionCall; {
	case call != nil:
		r.addUnsigned()
		r.AddCall(model.Call{ID: call.ID, Name: call.Name, Args: string(call.Args)}, fields)
		r.Unseen += len(call.Args)
	case p.ThoughtSignature != "": // never merged with its neighbours
		r.addUnsigned()
		fields["text"] = p.Text
		if p.Thought {
			fields["thought"] = true
		}
		r.AddPart(fields)
	case !p.Thought:
		r.unsigned.WriteString(p.Text)
	}
	if p.Thought {
		r.Unseen += len(p.Text)
		return nil
	}
	return r.Text.Add(p.Text)
}

func (r *reader) addUnsigned() {
	if r.unsigned.Len() > 0 {
		r.AddPart(textPart(r.unsigned.String()))
		r.unsigned.Reset()
	}
}

func (r *reader) Finish() error {
	switch r.finish {
	case "STOP", "FUNCTION_CALL": // the second from compatible servers
	case "MAX_TOKENS", "CONTINUATION":
		r.Truncated = true
	case "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "OTHER": // another try usually works
		return &model.Error{Class: model.Overloaded, Message: "the answer ended in " + r.finish}
	default:
		return wire.Declined(r.finish)
	}
	if r.signed {
		r.addUnsigned()
		r.Reasoning = wire.JSON(r.Parts)
	}
	return nil
}
