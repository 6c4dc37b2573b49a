package uploads

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strconv"
	"time"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

const linkLife = 15 * time.Minute

// Serve adds the routes.
func (s *Service) Serve() {
	server, need := s.Server, access.Permission{Name: "tools:files", Rank: chat.Member}
	server.HandleIf(need, "GET "+protocol.Prefix+"/storage", s.storage)
	server.HandleIf(need, "GET "+protocol.Prefix+"/files", s.list)
	server.HandleIf(need, "POST "+protocol.Prefix+"/files/upload", s.upload)
	server.HandleIf(need, "DELETE "+protocol.Prefix+"/files/{id}", s.delete)
	server.HandleIf(need, "GET "+protocol.Prefix+"/files/{id}/download-url", s.link)
	server.HandleOpen("GET "+protocol.Prefix+"/files/{id}/content", s.content)
}

func (s *Service) storage(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	used, err := s.storageOf(s.db().Read(r.Context()), caller.User)
	return api.Result(w, used, err)
}

func (s *Service) list(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	page, badPage := api.Count(r, "page", 1, maxFiles+1)
	size, badSize := api.Count(r, "page_size", 20, 100)
	if err := cmp.Or(badPage, badSize); err != nil {
		return err
	}
	var where store.Where
	where.Equal("user_id", caller.ID)
	where.Equal("session_id", api.Param(r, "session_id"))
	where.Equal("task_id", api.Param(r, "task_id"))
	piece := text.Head(api.Param(r, "q"), 1000) // no name is so long
	where.Contains("search", piece)
	if err := s.db().Narrow(r.Context(), &where, "file_trigrams", "seq", piece); err != nil {
		return err
	}
	if prefix := api.Param(r, "content_type"); prefix != "" {
		where.And("substr(content_type, 1, length(CAST(? AS TEXT))) = lower(?)", prefix)
	}
	if given := api.Param(r, "installed"); given != "" {
		installed, err := strconv.ParseBool(given)
		if err != nil {
			return api.Invalid("installed must be true or false")
		}
		where.And("installed = ?", installed)
	}
	query := `SELECT ` + fileColumns + ` FROM files` + where.String() + ` ORDER BY seq DESC LIMIT ` + where.Arg(size+1) + ` OFFSET ` + where.Arg((page-1)*size)
	files, err := store.All(s.db().Read(r.Context()), fileFields, query, where.Args...)
	if err != nil {
		return err
	}
	return api.Respond(w, map[string]any{"files": files[:min(size, len(files))], "page": page, "page_size": size, "has_more": len(files) > size})
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	file := File{SessionID: api.Param(r, "session_id"), TaskID: api.Param(r, "task_id")}
	if !api.ValidID(file.SessionID) || !api.ValidID(file.TaskID) {
		return api.Invalid("A session or task id is up to 64 letters, digits, dots, dashes and underscores.")
	}
	open := openPart
	if api.Param(r, "url") != "" {
		open = s.openURL
	}
	name, content, err := open(w, r)
	if err != nil {
		return err
	}
	defer content.Close()
	file.Name = cmp.Or(api.Param(r, "filename"), name)
	err = s.add(r.Context(), caller.User, uploaded, &file, content, chat.MaxFile)
	return api.Result(w, file, err)
}

func (s *Service) delete(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	root, err := s.spaces().Root(caller.ID)
	if err != nil {
		return err
	}
	defer root.Close()
	var file File
	if err := s.db().Write(r.Context(), func(tx *store.Tx) (err error) {
		file, err = forget(tx, caller.ID, "id", api.Param(r, "id"))
		return err
	}); err != nil {
		return api.Missing("file", err)
	}
	if err := root.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return api.Respond(w, map[string]any{"deleted": true, "file_id": file.ID})
}

// open opens a user's file. One that the agent has since removed or replaced by something else is not found.
func (s *Service) open(r *http.Request, userID string) (File, io.ReadSeekCloser, error) {
	file, err := store.One(s.db().Read(r.Context()), fileFields, `SELECT `+fileColumns+` FROM files WHERE user_id = $1 AND id = $2`, userID, api.Param(r, "id"))
	if err != nil {
		return file, nil, err
	}
	content, info, err := s.spaces().Open(userID, file.Path)
	if err != nil {
		return file, nil, store.ErrNotFound
	} else if info.IsDir() {
		return file, nil, errors.Join(store.ErrNotFound, content.Close())
	}
	file.Size = info.Size()
	return file, content, nil
}

// linkKind makes a token good for one file alone.
func linkKind(fileID string) string { return "download " + fileID }

func (s *Service) link(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	file, content, err := s.open(r, caller.ID)
	if err != nil {
		return api.Missing("file", err)
	}
	defer content.Close()
	token := access.Token{Kind: linkKind(file.ID), UserID: caller.ID, DeviceID: caller.Token.DeviceID, Expires: time.Now().Add(linkLife)}
	var secret string
	if err := s.db().Write(r.Context(), func(tx *store.Tx) (err error) {
		secret, err = s.Server.Gateway.Directory.Issue(tx, token)
		return err
	}); err != nil {
		return err
	}
	return api.Respond(w, protocol.Download{
		URL:      s.Server.Origin(r) + protocol.Prefix + "/files/" + file.ID + "/content?key=" + secret,
		Filename: file.Name, Size: file.Size, ExpiresAt: token.Expires.UTC().Truncate(time.Second),
	})
}

func (s *Service) content(w http.ResponseWriter, r *http.Request) error {
	token, err := s.Server.Gateway.Directory.Authenticate(r.Context(), linkKind(api.Param(r, "id")), api.Param(r, "key"))
	if errors.Is(err, access.ErrBadToken) {
		return api.Problem(http.StatusUnauthorized, "AUTH_EXPIRED", "This link is invalid or expired.")
	} else if err != nil {
		return err
	}
	file, content, err := s.open(r, token.UserID)
	if err != nil {
		return err
	}
	defer content.Close()
	header := w.Header()
	header.Set("Content-Type", file.ContentType)
	if !inert(file.ContentType) {
		header.Set("Content-Type", "application/octet-stream")
	}
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.Name}))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("Cache-Control", "private, no-store")
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

// inert reports whether a page of Claw's own origin could not load this type as a script or a style.
func inert(contentType string) bool {
	family := path.Dir(contentType)
	return family == "image" || family == "audio" || family == "video" || contentType == "application/pdf" || contentType == "text/plain"
}
