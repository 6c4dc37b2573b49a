// Package apps serves a folder of a workspace as a static site, under an address that cannot be guessed.
package apps

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
	"claw/internal/workspace"
)

const maxApps = 100

// A Host serves everyone's apps.
type Host struct {
	DB     *store.DB
	Spaces workspace.Spaces
	Origin string // the gateway's address
}

type arguments struct {
	Action string `json:"action" enum:"deploy,list,remove"`
	Path   string `json:"path,omitempty" help:"folder with index.html"`
}

// Actions declares the tool.
func (h *Host) Actions() []*action.Action {
	return []*action.Action{action.New(action.Spec{
		Name: "app", Tool: "Serve a workspace folder as a static site at a secret URL. Edits show at once. Pages get no cookies or localStorage.",
		Permission: access.Permission{Name: "tools:apps", Rank: chat.Member}, Private: true, Ordered: true, Repeatable: true,
	}, h.tool)}
}

func (h *Host) url(id string) string { return h.Origin + "/apps/" + id + "/" }

func (h *Host) tool(ctx context.Context, call *action.Call, args arguments) (any, error) {
	if args.Action == "list" {
		return h.list(ctx, call.User.ID)
	}
	folder, err := h.Spaces.Local(call.User.ID, text.Clean(args.Path))
	if err != nil {
		return nil, err
	}
	if args.Action == "deploy" {
		return h.deploy(ctx, call.User.ID, filepath.ToSlash(folder))
	}
	return h.remove(ctx, call.User.ID, filepath.ToSlash(folder))
}

func (h *Host) remove(ctx context.Context, userID, folder string) (string, error) {
	removed, err := h.DB.Exec(ctx, `DELETE FROM apps WHERE user_id = $1 AND path = $2`, userID, folder)
	if err == nil && removed == 0 {
		return "", fmt.Errorf("%s is not deployed", folder)
	}
	return folder + " is no longer served. Its files are still in the workspace.", err
}

func (h *Host) list(ctx context.Context, userID string) (string, error) {
	type app struct{ id, folder string }
	apps, err := store.All(h.DB.Read(ctx), func(a *app) []any { return []any{&a.id, &a.folder} }, `SELECT id, path FROM apps WHERE user_id = $1 ORDER BY path`, userID)
	var lines []string
	for _, a := range apps {
		lines = append(lines, a.folder+": "+h.url(a.id))
	}
	return cmp.Or(strings.Join(lines, "\n"), "No app is deployed."), err
}

func (h *Host) deploy(ctx context.Context, userID, folder string) (string, error) {
	site, err := h.site(userID, folder)
	if err != nil {
		return "", err
	}
	defer site.Close()
	if _, err := site.Stat("index.html"); err != nil {
		return "", fmt.Errorf("%s has no index.html", folder)
	}
	var id string
	err = h.DB.Write(ctx, func(tx *store.Tx) error {
		others, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM apps WHERE user_id = $1 AND path <> $2`, userID, folder)
		if err != nil {
			return err
		} else if others >= maxApps {
			return fmt.Errorf("a user can have %d apps; remove one first", maxApps)
		}
		id, err = store.One(tx, store.Column[string], `INSERT INTO apps (id, user_id, path) VALUES ($1, $2, $3)
			ON CONFLICT (user_id, path) DO UPDATE SET path = $3 RETURNING id`, strings.ToLower(rand.Text()), userID, folder)
		return err
	})
	return "Deployed. Anyone who has this address can open it: " + h.url(id), err
}

// site opens an app's folder, which no link leads out of, and which is never the whole workspace or a folder that Claw fills.
func (h *Host) site(userID, folder string) (*os.Root, error) {
	space, err := h.Spaces.Root(userID)
	if err != nil {
		return nil, err
	}
	defer space.Close()
	info, err := space.Stat(folder)
	if err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder of the workspace", folder)
	}
	for _, private := range []string{".", "uploads", "received", "sent", "memory"} {
		if other, err := space.Stat(private); err == nil && os.SameFile(info, other) {
			return nil, errors.New("that folder holds private files; put the app into a folder of its own, and give that as path")
		}
	}
	return space.OpenRoot(folder)
}

// Serve adds the route.
func (h *Host) Serve(server *api.Server) { server.HandleOpen("GET /apps/{id}/{file...}", h.serve) }

// hidden reports whether a part of a path starts with a dot, as .env and .git do.
func hidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.Contains(name, "/.") || strings.Contains(name, `\.`)
}

func (h *Host) serve(w http.ResponseWriter, r *http.Request) error {
	header := w.Header()
	// Without allow-same-origin the page has an origin of its own, so it cannot act as whoever is signed in to Claw.
	header.Set("Content-Security-Policy", "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads allow-pointer-lock")
	header.Set("Access-Control-Allow-Origin", "*") // so its own modules and data are foreign to it
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Robots-Tag", "noindex")
	header.Set("Cache-Control", "no-cache")

	name := r.PathValue("file")
	if hidden(name) {
		return store.ErrNotFound
	}
	if name == "" || strings.HasSuffix(name, "/") {
		name += "index.html"
	}
	type place struct{ userID, folder string }
	at, err := store.One(h.DB.Read(r.Context()), func(p *place) []any { return []any{&p.userID, &p.folder} },
		`SELECT user_id, path FROM apps WHERE id = $1`, api.Param(r, "id"))
	if err != nil {
		return err
	}
	site, err := h.site(at.userID, at.folder)
	if err != nil {
		return store.ErrNotFound
	}
	defer site.Close()
	file, err := site.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe would wait for ever
	if err != nil {
		return store.ErrNotFound
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return err
	case info.IsDir():
		http.Redirect(w, r, r.URL.EscapedPath()+"/", http.StatusFound)
	case info.Mode().IsRegular():
		http.ServeContent(w, r, path.Base(name), info.ModTime(), file)
	default:
		return store.ErrNotFound
	}
	return nil
}
