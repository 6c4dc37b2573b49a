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
	open context.Context
}

// An aside is a /btw on its way to whoever holds the floor.
type aside struct {
	ctx      context.Context
	call     *action.Call
	question string
	answered func(answer string, err error)
}

// work gives the agent a task and follows it to its end, through any side questions. It returns all that the agent said and did.
func (a *agent) work(ctx context.Context, call *action.Call, task string) (string, error) {
	select {
	case a.floor <- struct{}{}:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	ctx, leave := a.hold(ctx)
	defer leave()
	out := newTranscript(call.Progress)
	for words := task; ; words = goOn + task {
		finished, side, err := a.exchange(ctx, call, words, out, a.asides)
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

// hold makes the holder of the floor cancellable, until leave gives the floor up.
func (a *agent) hold(ctx context.Context) (_ context.Context, leave func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel = cancel
	return ctx, func() {
		cancel(nil)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cancel = nil
		<-a.floor
	}
}

// interrupt cancels what the agent is doing, even its start, and reports whether it was doing anything. The agent may be nil.
func (a *agent) interrupt() bool {
	switch a.state() {
	case "stopped":
		return false
	case "starting":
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
	select {
	case a.floor <- struct{}{}:
		ctx, leave := a.hold(ctx)
		defer leave()
		return a.answer(ctx, call, question)
	case a.asides <- aside{ctx, call, question, func(said string, problem error) {
		answer, err = said, problem
		close(done)
	}}:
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

// exchange sends one prompt and waits for its end, which ctx or one of the asides brings about early.
func (a *agent) exchange(ctx context.Context, call *action.Call, words string, out *transcript, asides <-chan aside) (finished bool, side *aside, err error) {
	if err := context.Cause(ctx); err != nil {
		return false, nil, err
	}
	open, closeQuestions := context.WithCancel(a.life)
	defer closeQuestions()
	a.follow(call, &prompt{out, open})
	defer a.follow(call, nil)
	response := a.conn.begin(ctx, "session/prompt", object{"sessionId": a.id, "prompt": []object{{"type": "text", "text": words}}})

	var again, overdue <-chan time.Time
	cancel := func() {
		select {
		case a.conn.outgoing <- object{"method": "session/cancel", "params": object{"sessionId": a.id}}:
		default: // it has stopped reading
		}
		closeQuestions()
		if asides, again = nil, time.After(cancelAgain); overdue == nil {
			overdue = time.After(min(maxStopTime, a.f.config.ACP.Timeout.Duration))
		}
	}
	silence := time.NewTimer(a.f.config.ACP.Silence.Duration)
	defer silence.Stop()
	for stopped := ctx.Done(); ; {
		select {
		case <-out.grown:
			out.stream()
			time.Sleep(time.Millisecond) // so that a flood reaches the chat in few pieces
		case m := <-response:
			if errors.Is(context.Cause(a.life), errClosed) { // an agent may end its turn on its way out
				return false, side, errClosed
			}
			var result struct{ StopReason string }
			err := m.decode(&result)
			if overdue != nil && (err != nil || result.StopReason == "cancelled") { // some agents report a cancel as an error
				return false, side, context.Cause(ctx)
			}
			out.ended(result.StopReason)
			return true, side, a.explain(err)
		case <-a.life.Done():
			if len(response) == 0 {
				return false, side, a.lost()
			}
		case asked := <-asides:
			side = &asked
			cancel()
		case <-stopped:
			if errors.Is(context.Cause(ctx), gateway.ErrShutdown) {
				return false, side, context.Cause(ctx)
			}
			cancel()
			stopped = nil
		case <-again:
			cancel()
		case <-overdue:
			a.stop(failure("%s did not stop when it was asked to, so Claw ended it.", a.driver.Name))
			return false, side, a.lost()
		case <-silence.C:
			if wait := a.f.config.ACP.Silence.Duration - a.silentFor(); wait > 0 {
				silence.Reset(wait)
			} else {
				a.tell(ctx, call, chat.Reply{Text: fmt.Sprintf("%s has said nothing for %v. If it hangs, /acp cancel stops its turn and /acp close ends it.",
					a.driver.Name, a.f.config.ACP.Silence.Duration)})
			}
		}
	}
}

func (a *agent) follow(call *action.Call, p *prompt) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.call, a.prompt, a.heardAt = call, p, time.Now()
}

func (a *agent) silentFor() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asking > 0 {
		return 0
	}
	return time.Since(a.heardAt)
}

// lost is the error of a turn whose agent has ended.
func (a *agent) lost() error {
	cause := context.Cause(a.life)
	switch {
	case errors.Is(cause, errClosed):
		return cause
	case a.reopen == "":
		return failure("%w\n/acp attach starts a new session.", cause)
	}
	return failure("%w\nThe session is kept: your next message to it starts it again.", cause)
}

// tell sends the chat a message of its own, beside the turn's reply.
func (a *agent) tell(ctx context.Context, call *action.Call, reply chat.Reply) {
	reply.To, reply.Text = call.Message.From, text.Clean(reply.Text)
	a.f.gateway.Say(ctx, reply)
}
