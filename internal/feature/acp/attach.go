package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"claw/internal/action"
	"claw/internal/store"
	"claw/internal/text"
)

// attach takes up the session that the chat has, if it has one, and else loads or makes one.
func (f *Feature) attach(ctx context.Context, call *action.Call, r request, s session) (string, error) {
	driver, err := f.driver(cmp.Or(r.Driver, s.driver))
	if err != nil {
		return "", err
	}
	folder, err := f.folder(call.Space, r.Cwd)
	if err != nil {
		return "", failure("%w. Give --cwd the full path of another folder.", err)
	}
	if s.id != "" && (driver.Name != s.driver || r.Cwd != "" && folder != s.folder || r.Session != "" && r.Session != s.id) {
		return "", failure("This chat has a session with %s in %s. /acp attach takes it up; for another, send /acp close first.", s.driver, s.folder)
	}
	if closing := f.present(call.Conversation); closing != nil && s.id == "" {
		closing.stop(errClosed)
	}
	if s.id == "" && r.Session != "" {
		if s, err = f.takeOver(ctx, call, driver.Name, r.Session); err != nil {
			return "", err
		}
	}
	stored := s.folder != ""
	if !stored || r.Cwd != "" {
		s.folder = folder
	}
	s.conversation, s.driver, s.mode = call.Conversation, driver.Name, cmp.Or(r.Mode, s.mode)

	var remarks []string
	a, err := f.wake(ctx, call, s)
	if errors.Is(err, errCannotLoad) && r.Session == "" {
		remarks, s.id = append(remarks, err.Error()+". This is a new one."), ""
		a, err = f.wake(ctx, call, s)
	}
	if errors.Is(err, errCannotLoad) {
		return "", failure("%w. Check the id and --cwd, or leave out --session for a new one.", err)
	} else if err == nil && r.Mode != "" {
		err = a.set(ctx, "mode", r.Mode)
	}
	if err != nil {
		return "", err
	}
	if model := cmp.Or(r.Model, driver.Model); r.Model != "" || model != "" && s.model == "" {
		if err := a.set(ctx, "model", model); err != nil {
			remarks = append(remarks, "The model was not changed: "+err.Error())
		}
	}

	if err := f.db.Write(ctx, func(tx *store.Tx) error {
		if err := context.Cause(a.life); err != nil {
			return err
		}
		return cmp.Or(tx.Exec(`DELETE FROM acp_sessions WHERE conversation = $1`, s.conversation),
			tx.Exec(`INSERT INTO acp_sessions (conversation, user_id, driver, folder, session_id, mode, model, attached, gateway)
				VALUES ($1, $2, $3, $4, $5, '', '', TRUE, '')`, s.conversation, call.User.ID, s.driver, s.folder, a.id),
			a.remember(tx, s.conversation))
	}); err != nil {
		if s.id == "" || !stored { // no row leads to this process
			a.stop(err)
		}
		return "", err
	}
	s.id, s.attached = a.id, true
	return strings.Join(append([]string{"Attached to " + s.driver + ". Messages here go to it until /acp detach.\n" + describe(s, a)},
		append(remarks, a.warnings()...)...), "\n\n"), nil
}

// takeOver returns the session with an id. If another chat has it, its process is ended and its row moves here.
func (f *Feature) takeOver(ctx context.Context, call *action.Call, driver, id string) (session, error) {
	s, err := f.findSession(ctx, `driver = $1 AND session_id = $2`, driver, id)
	if errors.Is(err, errNoSession) {
		return session{id: id}, nil
	} else if err != nil {
		return s, err
	}
	other := *call
	other.Conversation = s.conversation
	if _, err = f.perform(ctx, &other, request{Action: "release"}); err == nil {
		_, err = f.db.Exec(ctx, `UPDATE acp_sessions SET conversation = $2, attached = FALSE WHERE conversation = $1`, s.conversation, call.Conversation)
	}
	return s, err
}

func (a *agent) warnings() (warnings []string) {
	if a.exposed {
		warnings = append(warnings, "No sandbox works on this computer, so the agent can read Claw's own files.")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.noise != "" {
		warnings = append(warnings, fmt.Sprintf("It prints text that is not ACP, which Claw ignores: %q. If answers go missing, have it log to stderr.", a.noise))
	}
	return warnings
}

// folder resolves --cwd. A relative path is in the workspace, which is also the default.
func (f *Feature) folder(space, typed string) (string, error) {
	root, err := f.gateway.Spaces.Root(space)
	if err != nil {
		return "", err
	}
	defer root.Close()
	path := typed
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(root.Name(), path)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", failure("%s is not a folder on Claw's computer", text.Line(path, 300))
	}
	if (inside(f.config.Home, path) || inside(f.config.Files(), path)) && !inside(root.Name(), path) {
		return "", failure("%s is among Claw's own files, which are hidden from coding agents", path)
	}
	return filepath.Clean(path), nil
}

// inside reports whether a path leads to dir or below it.
func inside(dir, path string) bool {
	dir, _ = filepath.EvalSymlinks(dir) // "" has nothing inside it
	path, _ = filepath.EvalSymlinks(path)
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// describe is the body of /acp status. The agent is nil where no process runs.
func describe(s session, a *agent) string {
	state, activity := a.state(), ""
	if state == "idle" || state == "running" {
		now := a.current()
		s.mode, s.model, activity = now.mode.current, now.model.current, a.activity()
	}
	if !s.attached && state != "running" {
		state = "detached"
	} else if state == "stopped" {
		state += " (your next message starts it again)"
	}
	return fmt.Sprintf("  Session: %s\n  Driver: %s\n  Folder: %s\n  Mode: %s\n  Model: %s\n  State: %s%s",
		s.id, s.driver, s.folder, cmp.Or(s.mode, "default"), cmp.Or(alias(s.model), "default"), state, activity)
}

func (a *agent) activity() (lines string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.prompt != nil {
		if call := a.prompt.out.latest(""); call.Title != "" {
			lines += "\n  Doing: " + call.Title
		}
	}
	if a.asking > 0 {
		lines += fmt.Sprintf("\n  Pending questions: %d (/approve or /deny)", a.asking)
	}
	if len(a.plan) > 0 {
		lines += "\n  Plan:"
	}
	for _, s := range a.plan {
		lines += "\n    " + s.String()
	}
	return lines
}
