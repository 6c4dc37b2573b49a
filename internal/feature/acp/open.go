package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"claw/internal/store"
	"claw/internal/text"
)

const protocolVersion = 1

// errCannotLoad is in the error of a session that an agent has lost, or never kept.
var errCannotLoad = errors.New("cannot load the session")

// prepare gives a new process its session, in the mode and with the model that it had.
func (a *agent) prepare(ctx context.Context, s session) error {
	if err := a.greet(ctx); err != nil {
		return err
	}
	if err := a.open(ctx, s); err != nil {
		return err
	}
	// A session must never come back in a mode that allows more than the one it had.
	if s.mode != "" && s.mode != a.currentSettings().mode.current {
		if err := a.set(ctx, "mode", s.mode); err != nil {
			return err
		}
	}
	if s.model != "" {
		_ = a.set(ctx, "model", s.model) // a model may be retired, and /acp status shows the one in use
	}
	return a.f.db.Write(ctx, func(tx *store.Tx) error { return a.saveState(tx, s.conversation) })
}

// greet learns what the agent can do, and logs in.
func (a *agent) greet(ctx context.Context) error {
	type authMethod struct{ ID string }
	var hello struct {
		ProtocolVersion   int
		AuthMethods       []authMethod
		AgentCapabilities struct {
			LoadSession         bool
			SessionCapabilities struct{ Resume, Close *struct{} }
		}
	}
	if err := a.request(ctx, "initialize", object{
		"protocolVersion": protocolVersion, "clientCapabilities": object{}, "clientInfo": object{"name": "claw", "version": a.f.version},
	}, &hello); err != nil {
		return err
	}
	if hello.ProtocolVersion != protocolVersion {
		return failure("%s speaks version %d of ACP, and Claw version %d. Install a release of it that does too.", a.driver.Name, hello.ProtocolVersion, protocolVersion)
	}
	can := hello.AgentCapabilities
	a.canClose = can.SessionCapabilities.Close != nil
	if can.SessionCapabilities.Resume != nil {
		a.loadMethod = "session/resume"
	} else if can.LoadSession {
		a.loadMethod = "session/load"
	}
	if slices.Contains(hello.AuthMethods, authMethod{a.driver.Auth}) {
		// An agent that refuses may still have a key, and says so next if it has not.
		_ = a.request(ctx, "authenticate", object{"methodId": a.driver.Auth}, nil)
	}
	return nil
}

// open loads the session or, if it has no id, makes it.
func (a *agent) open(ctx context.Context, s session) error {
	method, params := "session/new", object{"cwd": s.folder, "mcpServers": []any{}}
	if s.id != "" {
		if a.loadMethod == "" {
			return fmt.Errorf("%s %w %s: it keeps none", a.driver.Name, errCannotLoad, s.id)
		}
		method, params["sessionId"] = a.loadMethod, s.id
	}
	var opened struct {
		SessionID string
		offer
	}
	err := a.request(ctx, method, params, &opened)
	if refusal, refused := errors.AsType[*rpcError](err); refused && s.id != "" {
		return fmt.Errorf("%s %w %s: %w", a.driver.Name, errCannotLoad, s.id, refusal)
	} else if err != nil {
		return err
	}
	a.id = text.Clean(cmp.Or(s.id, opened.SessionID))
	if a.id == "" {
		return failure("%s gave its session no id.", a.driver.Name)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, mode := range a.driver.Modes {
		a.settings.mode.choices = append(a.settings.mode.choices, choice{id: mode})
	}
	a.settings.take(opened.offer)
	return nil
}
