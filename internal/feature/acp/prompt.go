package acp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/text"
)

const (
	// maxStopTime is how long an agent has to end a cancelled turn before it is killed.
	maxStopTime = 10 * time.Second
	// A cancel is repeated, since one that comes right after its prompt can find nothing to cancel yet.
	cancelAgain = 2 * time.Second

	askAside = "A quick side question. Answer it briefly from what you already know, and do not go on with your task yet:\n\n"
	goOn     = "That side question interrupted you. Now go on with your task from where you were, without repeating what is done. The task was:\n\n"
)

var errCancelled = failure("Cancelled.")

// A prompt is one session/prompt in flight.
type prompt struct {
	out *transcript
	// open ends once the prompt is cancelled or over, and its questions with it.
	open           context.Context
	closeQuestions context.CancelFunc
	// These are nil until it is cancelled.
	again, overdue <-chan time.Time
}

// A sideQuestion is a /btw on its way to whoever keeps the agent busy.
type sideQuestion struct {
	ctx      context.Context
	call     *action.Call
	question string
	answered func(answer string, err error)
}

// work gives the agent a task and follows it to its end, through any side questions. It returns all that the agent said and did.
func (a *agent) work(ctx context.Context, call *action.Call, task string) (string, error) {
	select {
	case a.busy <- struct{}{}:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	ctx, release := a.interruptible(ctx)
	defer release()
	out := newTranscript(call.Progress)
	for words := task; ; words = goOn + task {
		finished, side, err := a.exchange(ctx, call, words, out, a.sideQuestions)
		if side != nil {
			// The task's end is the side question's too.
			asked, cancel := context.WithCancelCause(side.ctx)
			stop := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
			side.answered(a.answer(asked, side.call, side.question))
			stop()
			cancel(nil)
		}
		if side == nil || finished || err != nil {
			return out.finish(err)
		}
		out.remark("(Going on after your side question.)")
	}
}

// interruptible lets interrupt cancel whoever has taken a.busy, until release gives that up.
func (a *agent) interruptible(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel = cancel
	return ctx, func() {
		cancel(nil)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cancel = nil
		<-a.busy
	}
}

// interrupt cancels what the agent is doing, even its start, and reports whether it was doing anything. The agent may be nil.
func (a *agent) interrupt() bool {
	switch a.state() {
	case stopped:
		return false
	case starting:
		a.end(errCancelled)
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancel != nil {
		a.cancel(errCancelled)
	}
	return a.cancel != nil
}

// btw asks a side question. ACP cannot add to a running turn, so that is cancelled, and taken up again after the answer.
func (a *agent) btw(ctx context.Context, call *action.Call, question string) (answer string, err error) {
	done := make(chan struct{})
	answered := func(said string, problem error) {
		answer, err = said, problem
		close(done)
	}
	select {
	case a.busy <- struct{}{}:
		ctx, release := a.interruptible(ctx)
		defer release()
		return a.answer(ctx, call, question)
	case a.sideQuestions <- sideQuestion{ctx, call, question, answered}:
		<-done
		return answer, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (a *agent) answer(ctx context.Context, call *action.Call, question string) (string, error) {
	out := newTranscript(nil)
	_, _, err := a.exchange(ctx, call, askAside+question, out, nil)
	return out.finish(err)
}

// exchange sends one prompt and waits for its end, which ctx or a side question brings about early.
func (a *agent) exchange(ctx context.Context, call *action.Call, words string, out *transcript, sideQuestions <-chan sideQuestion) (finished bool, side *sideQuestion, err error) {
	if err := context.Cause(ctx); err != nil {
		return false, nil, err
	}
	p := &prompt{out: out}
	p.open, p.closeQuestions = context.WithCancel(a.life)
	defer p.closeQuestions()
	a.setPrompt(call, p)
	defer a.setPrompt(call, nil)
	response := a.conn.begin(ctx, "session/prompt", object{"sessionId": a.id, "prompt": []object{{"type": "text", "text": words}}})

	silence := time.NewTimer(a.f.config.ACP.Silence.Duration)
	defer silence.Stop()
	interrupted := ctx.Done()
	for {
		select {
		case <-out.grown:
			out.stream()
			time.Sleep(time.Millisecond) // so that a flood reaches the chat in few pieces
		case m := <-response:
			finished, err := a.conclude(ctx, p, m)
			return finished, side, err
		case <-a.life.Done():
			if len(response) == 0 {
				return false, side, a.endedError()
			}
		case asked := <-sideQuestions:
			side, sideQuestions = &asked, nil
			a.cancelPrompt(p)
		case <-interrupted:
			if errors.Is(context.Cause(ctx), gateway.ErrShutdown) {
				return false, side, context.Cause(ctx)
			}
			interrupted, sideQuestions = nil, nil
			a.cancelPrompt(p)
		case <-p.again:
			a.cancelPrompt(p)
		case <-p.overdue:
			a.stop(failure("%s did not stop when it was asked to, so Claw ended it.", a.driver.Name))
			return false, side, a.endedError()
		case <-silence.C:
			a.checkSilence(ctx, call, silence)
		}
	}
}

// conclude reads the response to a prompt, and reports whether the agent came to the end of it by itself.
func (a *agent) conclude(ctx context.Context, p *prompt, response message) (finished bool, err error) {
	if errors.Is(context.Cause(a.life), errClosed) { // an agent may end its turn on its way out
		return false, errClosed
	}
	var result struct{ StopReason string }
	err = response.decode(&result)
	obeyed := result.StopReason == "cancelled" || err != nil // some agents report a cancel as an error
	if p.overdue != nil && obeyed {
		return false, context.Cause(ctx)
	}
	p.out.ended(result.StopReason)
	return true, a.explain(err)
}

func (a *agent) cancelPrompt(p *prompt) {
	select {
	case a.conn.outgoing <- object{"method": "session/cancel", "params": object{"sessionId": a.id}}:
	default: // it has stopped reading
	}
	p.closeQuestions()
	p.again = time.After(cancelAgain)
	if p.overdue == nil {
		p.overdue = time.After(min(maxStopTime, a.f.config.ACP.Timeout.Duration))
	}
}

// checkSilence tells the owner that the agent has been silent for too long, or sets the timer for when it would have been.
func (a *agent) checkSilence(ctx context.Context, call *action.Call, timer *time.Timer) {
	limit := a.f.config.ACP.Silence.Duration
	if left := limit - a.silentFor(); left > 0 {
		timer.Reset(left)
		return
	}
	a.tell(ctx, call, fmt.Sprintf("%s has said nothing for %v. If it hangs, /acp cancel stops its turn and /acp close ends it.", a.driver.Name, limit))
}

func (a *agent) setPrompt(call *action.Call, p *prompt) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.call, a.prompt, a.heardAt = call, p, time.Now()
}

func (a *agent) silentFor() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.openQuestions > 0 {
		return 0
	}
	return time.Since(a.heardAt)
}

// endedError is the error of a turn whose agent has ended.
func (a *agent) endedError() error {
	cause := context.Cause(a.life)
	switch {
	case errors.Is(cause, errClosed):
		return cause
	case a.loadMethod == "":
		return failure("%w\n/acp attach starts a new session.", cause)
	}
	return failure("%w\nThe session is kept: your next message to it starts it again.", cause)
}

// tell sends the chat a message of its own, beside the turn's reply.
func (a *agent) tell(ctx context.Context, call *action.Call, words string) {
	a.f.gateway.Say(ctx, chat.Reply{To: call.Message.From, Text: text.Clean(words)})
}
