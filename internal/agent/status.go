package agent

import (
	"context"
	"time"

	"claw/internal/action"
	"claw/internal/store"
)

// Status is the state of a conversation.
type Status struct {
	Messages, Tokens, Window int
	Compactions              int
	CanSummarise             bool
	PendingRetries           int

	prompt *prompt
	mark   int64
	guess  int // Tokens as Claw counts them
}

// Status reads the state of the caller's conversation.
func (a *Agent) Status(ctx context.Context, call *action.Call) (Status, error) {
	h, err := loadHistory(a.DB.Read(ctx), call.Conversation)
	if err != nil {
		return Status{}, err
	}
	s := Status{Messages: len(h.entries), prompt: a.prompt(call.User.Rank, call.Space, nil), mark: h.mark}
	if p := a.Models.First(call.User.Model); p != nil {
		_, until := p.Health()
		s.Window, s.CanSummarise = p.Info(ctx).Window, !until.After(time.Now())
	}
	if h.last > 0 {
		s.guess = h.tokens(s.prompt, "").guess
		s.Tokens = s.guess
	}
	// The provider's own count is better, whatever instructions its turn had.
	if n := len(h.entries) - 1; n >= 0 && h.entries[n].Tokens > 0 && h.entries[n].ID > h.mark {
		s.Tokens = h.entries[n].Tokens
	}
	if a.compactors.failing(call.Conversation) {
		s.CanSummarise, s.PendingRetries = false, 1
	} else if h.summary.isFallback() {
		s.PendingRetries = 1
	}
	if h.mark > 0 {
		s.Compactions, err = store.One(a.DB.Read(ctx), store.Column[int],
			`SELECT COUNT(*) FROM log WHERE conversation = $1 AND `+isMark+` AND kind <> 'edit'`, call.Conversation)
	}
	return s, err
}
