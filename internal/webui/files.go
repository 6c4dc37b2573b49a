package webui

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"embed"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/store"
)

//go:embed static
var static embed.FS

// policy lets the page run its own files and talk to its own gateway, and nothing else.
// Trusted Types, with no policy to make one, turn any string given to the browser as markup into an error.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// An asset is one of the page's files, made ready at its first use.
type asset struct {
	plain, packed []byte
	etag          string
}

func (s *Site) asset(name string) (*asset, error) {
	if known, ok := s.assets.Load(name); ok {
		return known.(*asset), nil
	}
	plain, err := static.ReadFile("static/" + name)
	if err != nil {
		return nil, store.ErrNotFound
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(plain) // a Buffer never fails
	a := &asset{plain: plain, etag: `W/"` + access.Hash(string(plain))[:16] + `"`}
	if err := packer.Close(); err != nil {
		return nil, err
	}
	a.packed = packed.Bytes()
	s.assets.Store(name, a)
	return a, nil
}

func (s *Site) file(w http.ResponseWriter, r *http.Request) error {
	name := cmp.Or(r.PathValue("name"), "index.html")
	a, err := s.asset(name)
	if err != nil {
		return err
	}
	header := w.Header()
	// Not mime.TypeByExtension: Windows can have scripts down as text, which browsers then refuse.
	header.Set("Content-Type", map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}[path.Ext(name)]+"; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", a.etag)
	header.Set("Vary", "Accept-Encoding")
	content := a.plain
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
		content = a.packed
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	return nil
}

// workspace serves a file of the caller's own, with a type that no browser runs.
func (s *Site) workspace(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	file, info, err := s.Server.Gateway.Spaces.Open(caller.ID, r.URL.Query().Get("path"))
	if err != nil {
		return api.Problem(http.StatusNotFound, "NOT_FOUND", err.Error())
	}
	defer file.Close()
	if info.IsDir() {
		return api.Invalid("%s is a folder", info.Name())
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": info.Name()}))
	w.Header().Set("Cache-Control", "no-store")
	http.ServeContent(w, r, "", time.Time{}, file)
	return nil
}
