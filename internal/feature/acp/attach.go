package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"claw/internal/action"
	"claw/internal/store"
	"claw/internal/text"
)

// attach takes up the session that the chat has, if it has one, and else loads or makes one.
func (f *Feature) attach(ctx context.Context, call *action.Call, r request, had session) (string, error) {
	driver, err := f.driver(cmp.Or(r.Driver, had.driver))
	if err != nil {
		return "", err
	}
	s, stored, err := f.chooseSession(ctx, call, r, driver.Name, had)
	if err != nil {
		return "", err
	}
	var remarks []string
	a, err := f.agentFor(ctx, call, s)
	if errors.Is(err, errCannotLoad) {
		if r.Session != "" {
			return "", failure("%w. Check the id and --cwd, or leave out --session for a new one.", err)
		}
		remarks = append(remarks, err.Error()+". This is a new one.")
		s.id, stored = "", false
		a, err = f.agentFor(ctx, call, s)
	}
	if err == nil && r.Mode != "" {
		err = a.set(ctx, "mode", r.Mode)
	}
	if err != nil {
		return "", err
	}
	model := r.Model
	if s.model == "" {
		model = cmp.Or(model, driver.Model)
	}
	if model != "" {
		if err := a.set(ctx, "model", model); err != nil {
			remarks = append(remarks, "The model was not changed: "+err.Error())
		}
	}
	s.id, s.attached = a.id, true
	if err := f.db.Write(ctx, func(tx *store.Tx) error { return a.insertSession(tx, call.User.ID, s) }); err != nil {
		if !stored { // no row leads to this process
			a.stop(err)
		}
		return "", err
	}
	heading := "Attached to " + s.driver + ". Messages here go to it until /acp detach.\n" + describe(s, a)
	return strings.Join(slices.Concat([]string{heading}, remarks, a.warnings()), "\n\n"), nil
}

// chooseSession returns the session that an attach is for, and whether it has a row. A new one has no id.
func (f *Feature) chooseSession(ctx context.Context, call *action.Call, r request, driver string, s session) (_ session, stored bool, err error) {
	folder, err := f.folder(call.Space, r.Cwd)
	if err != nil {
		return s, false, failure("%w. Give --cwd the full path of another folder.", err)
	}
	if s.id != "" {
		otherFolder := r.Cwd != "" && folder != s.folder
		otherID := r.Session != "" && r.Session != s.id
		if driver != s.driver || otherFolder || otherID {
			return s, false, failure("This chat has a session with %s in %s. /acp attach takes it up; for another, send /acp close first.", s.driver, s.folder)
		}
	} else {
		if closing := f.localAgent(call.Conversation); closing != nil {
			closing.stop(errClosed)
		}
		if r.Session != "" {
			if s, err = f.takeOver(ctx, call, driver, r.Session); err != nil {
				return s, false, err
			}
		}
	}
	stored = s.folder != ""
	if !stored || r.Cwd != "" {
		s.folder = folder
	}
	s.conversation, s.driver, s.mode = call.Conversation, driver, cmp.Or(r.Mode, s.mode)
	return s, stored, nil
}

// insertSession stores an attached session in place of its chat's last, unless it has been closed meanwhile.
func (a *agent) insertSession(tx *store.Tx, userID string, s session) error {
	if err := context.Cause(a.life); err != nil {
		return err
	}
	return cmp.Or(
		tx.Exec(`DELETE FROM acp_sessions WHERE conversation = $1`, s.conversation),
		tx.Exec(`INSERT INTO acp_sessions (conversation, user_id, driver, folder, session_id, mode, model, attached, gateway)
			VALUES ($1, $2, $3, $4, $5, '', '', TRUE, '')`, s.conversation, userID, s.driver, s.folder, s.id),
		a.saveState(tx, s.conversation))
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
	if a.unconfined {
		warnings = append(warnings, "No sandbox works on this computer, so the agent can read Claw's own files.")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.firstNoise != "" {
		warnings = append(warnings, fmt.Sprintf("It prints text that is not ACP, which Claw ignores: %q. If answers go missing, have it log to stderr.", a.firstNoise))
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
	clawsOwn := inside(f.config.Home, path) || inside(f.config.Files(), path)
	if clawsOwn && !inside(root.Name(), path) {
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
