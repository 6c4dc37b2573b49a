package agent

import (
	"context"
	"fmt"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/meter"
	"claw/internal/model"
)

// maxCompactions bounds those that one turn may wait for.
const maxCompactions = 12

// replyRoom is the part of a window that a request leaves for the answer.
func replyRoom(window int) int { return min(meter.MaxReply, window/4) }

// A compaction is the order to replace a conversation's older entries by a summary.
type compaction struct {
	conversation, space string
	bill                meter.Bill
	model               string
	room                int  // tokens that the summary and the entries may take together
	keep                int  // tokens of recent entries to leave as they are
	urgent              bool // someone waits, so do without a model if need be
	insist              bool // ask a model although summaries have been failing
}

func (r *run) compaction() compaction {
	return newCompaction(r.turn.Conversation, r.turn.Space, r.bill(), r.turn.Model, r.window, r.prompt)
}

func newCompaction(conversation, space string, bill meter.Bill, provider string, window int, p *prompt) compaction {
	bill.Purpose = chat.Compaction
	room := max(256, window-replyRoom(window)-p.size.guess)
	return compaction{conversation: conversation, space: space, bill: bill, model: provider, room: room, keep: room / 3}
}

// fit compacts now if the next request would not fit the provider's window, or has just failed to.
func (r *run) fit(ctx context.Context, p *model.Provider, overflows int) error {
	r.window = p.Info(ctx).Window
	c := r.compaction()
	used := r.history.tokens(r.prompt, p.Origin()).guess - r.prompt.size.guess
	if overflows == 0 && used <= c.room {
		return nil
	}
	if overflows > 0 { // the window is smaller than it seemed
		c.room = max(256, min(c.room, used)>>(overflows-1))
		c.keep = c.room / 3
	}
	r.compactions++
	if r.compactions > maxCompactions {
		return chat.Failed.Because(fmt.Sprintf("I stopped, because this turn filled the model's context %d times. Say \"continue\" to go on.", maxCompactions))
	}
	if err := r.commit(ctx, nil); err != nil {
		return err
	}
	if _, err := r.compactors.now(ctx, c, r.history.mark); err != nil {
		return err
	}
	return r.reload(ctx)
}

// compactSoon starts a summary beside the chat, once the window is three quarters full or the last one was made without a model.
func (r *run) compactSoon() {
	c, h := r.compaction(), r.history
	if r.turn.Message.Background || len(h.entries) == 0 {
		return
	}
	last := h.entries[len(h.entries)-1]
	used := h.tokens(r.prompt, last.Origin).guess - r.prompt.size.guess
	if used > c.room*3/4 || h.summary.isFallback() {
		r.compactors.start(c, h.mark)
	}
}

// Compacted reports on /compact.
type Compacted struct {
	Before, After int
	Source        string // "LLM" or "fallback"; empty if there was nothing to compact
}

// Compact summarises all but the newest turns of a conversation now.
func (a *Agent) Compact(ctx context.Context, call *action.Call) (result Compacted, err error) {
	before, err := a.Status(ctx, call)
	if err != nil {
		return result, err
	}
	c := newCompaction(call.Conversation, call.Space, meter.Bill{User: call.User}, call.User.Model, before.Window, before.prompt)
	c.keep, c.insist = min(c.keep, (before.Tokens-before.prompt.size.guess)/4), true
	summary, err := a.compactors.now(ctx, c, before.mark)
	if err != nil {
		return result, err
	}
	after, err := a.Status(ctx, call)
	// No provider has counted the new size yet, so its last count is scaled.
	result = Compacted{Before: before.Tokens, After: before.Tokens * after.guess / max(before.guess, 1)}
	if summary.isFallback() {
		result.Source = "fallback"
	} else if summary != nil {
		result.Source = "LLM"
	}
	return result, err
}
