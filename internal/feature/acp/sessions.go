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

const (
	// maxAgents bounds one gateway's processes. Past it, the longest idle that can be loaded again makes room.
	maxAgents = 16
	// closeWait is how long an agent has to answer session/close.
	closeWait = 2 * time.Second
)

var (
	errNoSession = failure("No coding agent is attached to this chat. Attach one first: /acp attach [driver] [--cwd /path]")
	errClosed    = failure("The session was closed.")
)

// A session is a row of acp_sessions.
type session struct {
	conversation, driver, folder, id, mode, model, gateway string
	attached                                               bool
	turn                                                   int64 // the last that went to the agent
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

// saveState stores what another process would have to know to go on with the session.
func (a *agent) saveState(tx *store.Tx, conversation string) error {
	now := a.currentSettings()
	return tx.Exec(`UPDATE acp_sessions SET mode = $3, model = $4, gateway = $5 WHERE conversation = $1 AND session_id = $2`,
		conversation, a.id, text.Clean(now.mode.current), text.Clean(now.model.current), a.f.db.Self())
}

// setAttached says whether the chat's messages go to the agent.
func (f *Feature) setAttached(ctx context.Context, s session, attached bool) error {
	_, err := f.db.Exec(ctx, `UPDATE acp_sessions SET attached = $2 WHERE conversation = $1`, s.conversation, attached)
	return err
}

func (f *Feature) driver(name string) (config.Driver, error) {
	driver, known := f.config.ACP.Driver(name)
	if !known {
		return driver, failure("There is no driver %q. The drivers are: %s. Add another as [acp.drivers.NAME] with its command.",
			text.Line(name, 40), strings.Join(f.config.ACP.Names(), ", "))
	}
	return driver, nil
}

// localAgent is the conversation's process on this gateway, which may still be starting, or nil.
func (f *Feature) localAgent(conversation string) *agent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.agents[conversation]
}

// agentFor returns the session's agent. If none runs, it starts one in the session's mode and with its model.
func (f *Feature) agentFor(ctx context.Context, call *action.Call, s session) (*agent, error) {
	driver, err := f.driver(s.driver)
	if err != nil {
		return nil, err
	}
	for {
		a, launched, err := f.launch(call, s, driver)
		if err != nil {
			return nil, err
		}
		if launched {
			if err := a.prepare(ctx, s); err != nil {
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
		<-a.gone
		if errors.Is(context.Cause(a.life), errClosed) {
			return nil, errClosed
		}
	}
}

// launch returns the conversation's agent. If it had to make one, the caller prepares it.
func (f *Feature) launch(call *action.Call, s session, driver config.Driver) (a *agent, launched bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if a = f.agents[s.conversation]; a != nil {
		return a, false, nil
	}
	if err := cmp.Or(context.Cause(f.life), f.makeRoom()); err != nil {
		return nil, false, err
	}
	a = f.newAgent(call, driver)
	f.agents[s.conversation] = a
	f.running.Go(func() {
		// The lease keeps a second gateway from running the session too.
		held, release, err := f.db.Claim(a.life, "acp "+s.conversation)
		if err == nil {
			context.AfterFunc(held, func() { a.end(context.Cause(held)) })
			a.end(a.run(s.folder, call.Space))
			release()
		} else {
			a.end(failure("Cannot start %s now: %w. Try again in a moment.", driver.Name, err))
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.agents, s.conversation)
		close(a.gone)
	})
	return a, true, nil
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
		alive++
		if a.state() == idle && a.loadMethod != "" && a.silentFor() >= longest {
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

// release ends the conversation's process, so that its session can be loaded elsewhere.
func (f *Feature) release(s session) error {
	switch a := f.localAgent(s.conversation); {
	case a == nil:
	case a.state() == running || a.state() == starting:
		return failure("%s is still working in that session. Wait for it, or send /stop.", s.driver)
	case a.state() == idle && a.loadMethod == "":
		return failure("%s cannot move a session, so that one stays with the chat that has it.", s.driver)
	default:
		a.stop(failure("The session has moved."))
	}
	return nil
}

// close ends a session, and its processes.
func (f *Feature) close(ctx context.Context, conversation string) (string, error) {
	rows, err := f.db.Exec(ctx, `DELETE FROM acp_sessions WHERE conversation = $1`, conversation)
	a := f.localAgent(conversation)
	if err != nil {
		return "", err
	}
	if a == nil && rows == 0 {
		return "", errNoSession
	}
	if a.state() == idle && a.canClose {
		brief, cancel := context.WithTimeout(ctx, closeWait)
		defer cancel()
		_ = a.conn.call(brief, "session/close", object{"sessionId": a.id}, nil) // it is ended whatever it says
	}
	if a != nil {
		a.stop(errClosed)
	}
	return "ACP session closed. Messages go to Claw.", nil
}
