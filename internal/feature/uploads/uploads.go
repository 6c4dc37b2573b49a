// Package uploads keeps the files that a user hands in or gets back over the
// API. They lie in the user's workspace, where the agent can read them.
package uploads

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/store"
	"claw/internal/workspace"
)

// Folders of a workspace.
const (
	uploaded = "uploads"
	sent     = "sent"
	// partial holds a file until it is whole, so that nothing reads or indexes a part of one.
	partial = ".partial"
)

const (
	// maxFiles bounds a user's files, since empty ones use up no quota.
	maxFiles = 200_000
	// patience is how long one file may take to arrive.
	patience = 30 * time.Minute
)

// A File is a stored file.
type File struct {
	ID          string    `json:"file_id"`
	Name        string    `json:"filename"`
	Size        int64     `json:"size"`
	ContentType string    `json:"content_type"`
	Path        string    `json:"path"`      // in the workspace
	Installed   bool      `json:"installed"` // in the knowledge base
	SessionID   string    `json:"session_id,omitempty"`
	TaskID      string    `json:"task_id,omitempty"`
	CreatedAt   time.Time `json:"created_at"`
}

// A Service holds everyone's files.
type Service struct {
	Server *api.Server
	Config *config.Config
	// Fetch gets a web address that a user named.
	Fetch func(*http.Request) (*http.Response, error)
}

func (s *Service) db() *store.DB            { return s.Server.Gateway.DB }
func (s *Service) spaces() workspace.Spaces { return s.Server.Gateway.Spaces }

type storage struct {
	Used  int64 `json:"used_bytes"`
	Limit int64 `json:"limit_bytes"`
	Files int64 `json:"file_count"`
}

func (s *Service) storageOf(r store.Reader, user chat.User) (storage, error) {
	used, err := store.One(r, func(u *storage) []any { return []any{&u.Used, &u.Files} }, `SELECT bytes, files FROM storage WHERE user_id = $1`, user.ID)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	used.Limit = *s.Config.Plan(user.Plan).StorageMB << 20
	return used, err
}

func (u storage) full() error {
	return api.Problem(http.StatusPaymentRequired, "STORAGE_FULL", fmt.Sprintf("This file does not fit: %d files use %s of your %s. Delete some, or ask the owner for another plan.",
		u.Files, humanize.IBytes(uint64(u.Used)), humanize.IBytes(uint64(u.Limit))))
}

func tooLarge(limit int64) error {
	return api.Problem(http.StatusRequestEntityTooLarge, "FILE_TOO_LARGE", fmt.Sprintf("The file is larger than %d MB.", limit>>20))
}

// add stores content of at most limit bytes in a folder, whole or not at all, and completes the file's description.
func (s *Service) add(ctx context.Context, user chat.User, folder string, file *File, content io.Reader, limit int64) error {
	used, err := s.storageOf(s.db().Read(ctx), user)
	if err != nil {
		return err
	}
	root, err := s.spaces().Root(user.ID)
	if err != nil {
		return err
	}
	defer root.Close()
	sweep(root)

	file.ID, file.Name = uuid.NewString(), workspace.FileName(file.Name)
	sniffed, staged := bufio.NewReader(content), path.Join(partial, file.ID)
	start, _ := sniffed.Peek(512) // a fault in reading shows again below
	file.ContentType = contentType(file.Name, start)
	file.Installed = folder == uploaded && searchable(file.Name)
	defer root.Remove(staged) //nolint:errcheck // it has been moved, if all went well
	err = s.spaces().Write(user.ID, staged, http.MaxBytesReader(nil, io.NopCloser(sniffed), min(limit, used.Limit-used.Used)))
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		if over.Limit < limit {
			return used.full()
		}
		return tooLarge(limit)
	} else if err != nil {
		return err
	}

	err = place(root, staged, folder, file)
	if err == nil {
		err = s.db().Write(ctx, func(tx *store.Tx) error { return s.record(tx, user, file) })
	}
	if err != nil && file.Path != "" {
		return errors.Join(err, root.Remove(file.Path))
	}
	return err
}

// sweep removes what a crash left of earlier uploads.
func sweep(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), partial) // there may be no such folder yet
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > patience {
			_ = root.Remove(path.Join(partial, entry.Name())) // or else the next time
		}
	}
}

// place moves a staged file into a folder, under its own name unless that is taken.
func place(root *os.Root, staged, folder string, file *File) error {
	info, err := root.Stat(staged)
	if err != nil {
		return err
	}
	if err := root.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	to := path.Join(folder, file.Name)
	if claim, err := root.OpenFile(to, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = claim.Close() // nothing was written
	} else {
		to = strings.TrimSuffix(to, path.Ext(to)) + "-" + file.ID[:8] + path.Ext(to)
	}
	file.Path, file.Size, file.CreatedAt = to, info.Size(), time.Now().UTC().Truncate(time.Millisecond)
	if err := root.Rename(staged, to); err != nil {
		return err
	}
	dir, err := root.Open(folder)
	if err != nil {
		return err
	}
	_ = dir.Sync() // not every system can sync a folder
	return dir.Close()
}

func (s *Service) record(tx *store.Tx, user chat.User, f *File) error {
	// An older row with this path is that of a file which the agent has removed.
	if _, err := forget(tx, user.ID, "path", f.Path); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	used, err := s.storageOf(tx, user)
	if err != nil {
		return err
	} else if used.Used+f.Size > used.Limit || used.Files >= maxFiles {
		return used.full()
	}
	if err := count(tx, user.ID, f.Size, 1); err != nil {
		return err
	}
	if err := tx.Exec(`INSERT INTO files (id, user_id, path, name, search, content_type, size, installed, session_id, task_id, created_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		f.ID, user.ID, f.Path, f.Name, strings.ToLower(f.Name), f.ContentType, f.Size, f.Installed, f.SessionID, f.TaskID, store.Time(&f.CreatedAt)); err != nil {
		return err
	}
	if path.Dir(f.Path) != uploaded {
		return nil
	}
	return s.tellAgent(tx, user.ID, f)
}

// tellAgent notes an upload in its session or, if it has none, in the one that the user's next message goes to.
func (s *Service) tellAgent(tx *store.Tx, userID string, f *File) (err error) {
	session := f.SessionID
	if session == "" {
		if session, err = api.CurrentSession(tx, userID); err != nil {
			return err
		}
	}
	_, err = s.Server.Gateway.Submit(tx, userID, chat.Message{
		From: chat.Address{Channel: s.Server.Sessions.Name(), Chat: api.SessionChat(userID, session)}, Purpose: chat.Note,
		Text: fmt.Sprintf("The user uploaded %q (%s, %s)", f.Path, f.ContentType, humanize.IBytes(uint64(f.Size))),
	})
	if errors.Is(err, chat.Refused) {
		return api.Problem(http.StatusTooManyRequests, string(chat.Refused), err.Error())
	}
	return err
}

// forget removes the row of a user's file. It holds the lock on their storage from then on.
func forget(tx *store.Tx, userID, column, value string) (File, error) {
	if err := tx.Lock("storage " + userID); err != nil {
		return File{}, err
	}
	file, err := store.One(tx, fileFields, `DELETE FROM files WHERE user_id = $1 AND `+column+` = $2 RETURNING `+fileColumns, userID, value)
	if err != nil {
		return file, err
	}
	return file, count(tx, userID, -file.Size, -1)
}

func count(tx *store.Tx, userID string, bytes, files int64) error {
	return tx.Exec(`INSERT INTO storage (user_id, bytes, files) VALUES ($1, $2, $3)
		ON CONFLICT (user_id) DO UPDATE SET bytes = storage.bytes + $2, files = storage.files + $3`, userID, bytes, files)
}

const fileColumns = `id, name, size, content_type, path, installed, session_id, task_id, created_at`

func fileFields(f *File) []any {
	return []any{&f.ID, &f.Name, &f.Size, &f.ContentType, &f.Path, &f.Installed, &f.SessionID, &f.TaskID, store.Time(&f.CreatedAt)}
}

// contentType works the type out, since clients send none.
func contentType(name string, start []byte) string {
	kind, _, _ := strings.Cut(cmp.Or(mime.TypeByExtension(path.Ext(name)), http.DetectContentType(start)), ";")
	return kind
}

// searchable reports whether memory reads this kind of upload.
func searchable(name string) bool {
	return slices.Contains([]string{".txt", ".md", ".markdown", ".html", ".htm", ".csv", ".pdf"}, strings.ToLower(path.Ext(name)))
}

// Attach stores a copy of the file of a reply that goes to a client of the API, which can fetch it only by an id.
func (s *Service) Attach(ctx context.Context, reply chat.Reply) error {
	var file File
	switch reply.To.Channel {
	case s.Server.Sessions.Name():
		_, file.SessionID, _ = strings.Cut(reply.To.Chat, "/")
	case s.Server.Console.Name():
	default:
		return nil
	}
	user, err := s.Server.Gateway.Directory.User(ctx, reply.File.Space)
	if err != nil {
		return err
	}
	content, info, err := s.spaces().Open(user.ID, reply.File.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	file.Name = reply.File.Name
	if err := s.add(ctx, user, sent, &file, io.LimitReader(content, info.Size()), info.Size()); err != nil {
		return err
	}
	reply.File.ID, reply.File.Path = file.ID, file.Path
	return nil
}
