package acp

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"claw/internal/action"
	"claw/internal/config"
	"claw/internal/store"
	"claw/internal/text"
)

// maxAgents bounds one gateway's processes. Past it, the longest idle that can be loaded again makes room.
const maxAgents = 16

var (
	errNoSession = failure("No coding agent is attached to this chat. Attach one first: /acp attach [driver] [--cwd /path]")
	errClosed    = failure("The session was closed.")
)

// A session is a row of acp_sessions.
type session struct {
	conversation, driver, folder, id, mode, model, gateway string
	attached                                               bool
	turn                                                   int64
}

func (f *Feature) session(ctx context.Context, conversation string) (session, error) {
	return f.findSession(ctx, `conversation = $1`, conversation)
}

func (f *Feature) findSession(ctx context.Context, where string, args ...any) (session, error) {
	s, err := store.One(f.db.Read(ctx), func(s *session) []any {
		return []any{&s.conversation, &s.driver, &s.folder, &s.id, &s.mode, &s.model, &s.gateway, &s.attached, &s.turn}
	}, `SELECT conversation, driver, folder, session_id, mode, model, gateway, attached, turn FROM acp_sessions WHERE `+where, args...)
	if errors.Is(err, store.ErrNotFound) {
		err = errNoSession
	}
	return s, err
}

// remember stores what another process would have to know to go on with the session.
func (a *agent) remember(tx *store.Tx, conversation string) error {
	now := a.current()
	return tx.Exec(`UPDATE acp_sessions SET mode = $3, model = $4, gateway = $5 WHERE conversation = $1 AND session_id = $2`,
		conversation, a.id, text.Clean(now.mode.current), text.Clean(now.model.current), a.f.db.Self())
}

func (f *Feature) driver(name string) (config.Driver, error) {
	driver, known := f.config.ACP.Driver(name)
	if !known {
		return driver, failure("There is no driver %q. The drivers are: %s. Add another as [acp.drivers.NAME] with its command.",
			text.Line(name, 40), strings.Join(f.config.ACP.Names(), ", "))
	}
	return driver, nil
}

// present is the conversation's process on this gateway, which may still be starting, or nil.
func (f *Feature) present(conversation string) *agent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.agents[conversation]
}

// wake returns the session's agent. If none runs, it starts one in the session's mode and with its model.
func (f *Feature) wake(ctx context.Context, call *action.Call, s session) (*agent, error) {
	driver, err := f.driver(s.driver)
	if err != nil {
		return nil, err
	}
	for {
		a, started, err := f.launch(call, s, driver)
		if err != nil {
			return nil, err
		}
		if started != nil {
			if err := a.prepare(ctx, s, started); err != nil {
				a.stop(err)
				return nil, err
			}
			close(a.ready)
			return a, nil
		}
		select {
		case <-a.ready:
		case <-a.life.Done():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if a.life.Err() == nil {
			return a, nil
		}
		if <-a.gone; errors.Is(context.Cause(a.life), errClosed) {
			return nil, errClosed
		}
	}
}

// launch returns the conversation's agent. If it had to make one, started is closed once its process runs.
func (f *Feature) launch(call *action.Call, s session, driver config.Driver) (a *agent, started chan struct{}, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if a = f.agents[s.conversation]; a != nil {
		return a, nil, nil
	}
	if err := cmp.Or(context.Cause(f.life), f.makeRoom()); err != nil {
		return nil, nil, err
	}
	a, started = f.newAgent(call, driver), make(chan struct{})
	f.agents[s.conversation] = a
	f.running.Go(func() {
		// The lease keeps a second gateway from running the session too.
		held, release, err := f.db.Claim(a.life, "acp "+s.conversation)
		if err == nil {
			context.AfterFunc(held, func() { a.end(context.Cause(held)) })
			a.end(a.run(s.folder, call.Space, func() { close(started) }))
			release()
		} else {
			a.end(failure("Cannot start %s now: %w. Try again in a moment.", driver.Name, err))
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.agents, s.conversation)
		close(a.gone)
	})
	return a, started, nil
}

// makeRoom is called with f.mu held.
func (f *Feature) makeRoom() error {
	var idlest *agent
	var longest time.Duration
	alive := 0
	for _, a := range f.agents {
		if a.life.Err() != nil {
			continue
		}
		if alive++; a.state() == "idle" && a.reopen != "" && a.silentFor() >= longest {
			idlest, longest = a, a.silentFor()
		}
	}
	if alive < maxAgents {
		return nil
	} else if idlest == nil {
		return failure("%d coding agents are running, which is the limit. Send /acp close in a chat that no longer needs its own.", maxAgents)
	}
	idlest.end(failure("The agent was ended to make room for another."))
	return nil
}

func (a *agent) prepare(ctx context.Context, s session, started <-chan struct{}) error {
	select {
	case <-started:
	case <-a.life.Done():
		return context.Cause(a.life)
	}
	if err := a.open(ctx, s); err != nil {
		return err
	}
	// A session must never come back in a mode that allows more than the one it had.
	if s.mode != "" && s.mode != a.current().mode.current {
		if err := a.set(ctx, "mode", s.mode); err != nil {
			return err
		}
	}
	if s.model != "" {
		_ = a.set(ctx, "model", s.model) // a model may be retired, and /acp status shows the one in use
	}
	return a.f.db.Write(ctx, func(tx *store.Tx) error { return a.remember(tx, s.conversation) })
}

// state says what the process is doing. A nil agent is one that has none.
func (a *agent) state() string {
	if a == nil || a.life.Err() != nil {
		return "stopped"
	}
	select {
	case <-a.ready:
	default:
		return "starting"
	}
	if len(a.floor) > 0 {
		return "running"
	}
	return "idle"
}

// release ends the conversation's process, so that its session can be loaded elsewhere.
func (f *Feature) release(s session) error {
	switch a := f.present(s.conversation); {
	case a == nil:
	case a.state() == "running" || a.state() == "starting":
		return failure("%s is still working in that session. Wait for it, or send /stop.", s.driver)
	case a.state() == "idle" && a.reopen == "":
		return failure("%s cannot move a session, so that one stays with the chat that has it.", s.driver)
	default:
		a.stop(failure("The session has moved."))
	}
	return nil
}

// close ends a session, and its processes.
func (f *Feature) close(ctx context.Context, conversation string) (string, error) {
	rows, err := f.db.Exec(ctx, `DELETE FROM acp_sessions WHERE conversation = $1`, conversation)
	a := f.present(conversation)
	if err != nil || a == nil && rows == 0 {
		return "", cmp.Or(err, errNoSession)
	}
	if a.state() == "idle" && a.closes {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = a.conn.call(brief, "session/close", object{"sessionId": a.id}, nil) // it is ended whatever it says
	}
	if a != nil {
		a.stop(errClosed)
	}
	return "ACP session closed. Messages go to Claw.", nil
}
