package agent

import (
	"context"
	"fmt"
	"strings"

	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/store"
	"claw/internal/text"
)

// ask gets one answer, from the first provider that can give it, and mends what a provider refuses.
func (r *run) ask(ctx context.Context) (answer *Entry, err error) {
	err = r.Models.Do(ctx, r.turn.Model, func(p *model.Provider) (err error) {
		overflows, stripped := 0, false
		for {
			if err = r.fit(ctx, p, overflows); err != nil {
				return err
			}
			answer, err = r.call(ctx, p)
			switch class := model.ClassOf(err); {
			case class == model.Overflow && overflows < 3:
				overflows++
			case class == model.BadReasoning && !stripped:
				stripped = true
				if err := r.dropReasoning(ctx); err != nil {
					return err
				}
			default:
				return err
			}
		}
	})
	return answer, err
}

// dropReasoning marks the log as edited, which leaves all earlier reasoning out for good.
func (r *run) dropReasoning(ctx context.Context) error {
	mark := r.entry(Edit)
	err := r.commit(ctx, func(tx *store.Tx) error { return insert(tx, r.turn.Conversation, r.turn.Space, mark) })
	if err != nil {
		return err
	}
	return r.reload(ctx)
}

func (r *run) reload(ctx context.Context) error {
	h, err := loadHistory(r.DB.Read(ctx), r.turn.Conversation)
	if err == nil {
		r.history = h
	}
	return err
}

func (r *run) bill() meter.Bill {
	return meter.Bill{User: r.turn.User, Purpose: r.turn.Message.Purpose, Background: r.turn.Message.Background}
}

// call makes one metered request, and adds the answer to the history.
func (r *run) call(ctx context.Context, p *model.Provider) (*Entry, error) {
	hold, err := r.reserve(ctx, p)
	if err != nil {
		return nil, err
	}
	w := r.writer()
	response, err := p.Stream(ctx, &model.Request{
		System: r.prompt.system, Tools: r.prompt.tools, Messages: r.history.view(r.prompt),
		MaxTokens: hold.MaxOutput, CacheKey: fingerprint(r.turn.Conversation),
	}, w.write)

	var answer *Entry
	written := len(w.streamed()) + response.Unseen
	if err == nil {
		answer = r.answerEntry(response)
		written = answer.measure().most
	}
	usage, settle := hold.Close(ctx, response.Usage, written, err)
	r.reply.Usage, r.reply.Model = r.reply.Usage.Plus(usage), p.Name
	if err != nil {
		r.Meter.Commit(ctx, settle) // others may be waiting for the reservation
		w.rewind()
		return nil, err
	}

	r.steps, r.unsettled = r.steps+1, settle
	if len(answer.Calls) > 0 {
		answer.Spent = r.reply.Usage
	}
	r.add(answer)
	if strings.TrimSpace(w.streamed()) == strings.TrimSpace(answer.Text) {
		r.reply.Text = w.text.String()
	} else { // some of it turned out to be reasoning
		w.rewind()
		r.say(answer.Text)
	}
	if response.Truncated {
		r.say(fmt.Sprintf("(Cut off at the limit of %d tokens.)", hold.MaxOutput))
	}
	return answer, nil
}

// reserve sets the money for a call aside, and with that stores what the turn has done so far.
func (r *run) reserve(ctx context.Context, p *model.Provider) (*meter.Hold, error) {
	info, input := p.Info(ctx), r.history.tokens(r.prompt, p.Origin())
	hold, err := r.Meter.Reserve(ctx, meter.Order{
		Bill: r.bill(), Provider: p, Input: input.guess, MostInput: input.most,
		MaxOutput: min(info.MaxOutput, replyRoom(info.Window)),
	}, r.commit)
	// A free call has committed nothing. A new message is safe in the inbox, but a tool's result is not.
	if err == nil && r.steps > 0 && len(r.unsaved) > 0 {
		err = r.commitStep(ctx)
	}
	return hold, err
}

func (r *run) answerEntry(response model.Response) *Entry {
	e, m := r.entry(Assistant), response.Message
	e.Text, e.Calls, e.Origin, e.Reasoning, e.Prefix = text.Clean(m.Text), m.Calls, m.Origin, m.Reasoning, r.history.prefix
	if response.Usage.Prompt() > 0 {
		e.Tokens = response.Usage.Prompt() + response.Usage.Output
	}
	return e
}
