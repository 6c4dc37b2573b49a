// Package workspace gives each space (a user, or a group) a folder that no path or link leads out of.
package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/disk"
	"claw/internal/text"
)

// Spaces are all workspaces.
type Spaces struct {
	Top string // the folder that holds them
	// Limit is how many bytes a workspace may be filled with on a user's behalf.
	Limit func(chat.User) int64
}

// New returns the workspaces of a gateway.
func New(cfg *config.Config) Spaces {
	return Spaces{Top: filepath.Join(cfg.Files(), "workspaces"), Limit: cfg.WorkspaceLimit}
}

// Of names the space in which a user's message is answered: theirs, or the group's.
func Of(userID string, m chat.Message) string {
	if m.Group == "" {
		return userID
	}
	sum := sha256.Sum256([]byte(m.From.Channel + ":" + m.Group))
	return "group-" + hex.EncodeToString(sum[:12])
}

// Dir is a space's folder, which may not exist yet.
func (s Spaces) Dir(space string) string { return filepath.Join(s.Top, space) }

// Root opens a space's folder, and makes it at first need. The caller closes it.
func (s Spaces) Root(space string) (*os.Root, error) {
	if space == "" {
		return nil, errors.New("there is no workspace for an unknown sender")
	}
	root, err := os.OpenRoot(s.Dir(space))
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(s.Dir(space), 0o700); err == nil {
			return os.OpenRoot(s.Dir(space))
		}
	}
	return root, err
}

// Local turns a path as a user or a model wrote it into one relative to the space.
func (s Spaces) Local(space, path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") { // as in the shell
		path = "." + path[1:]
	}
	local := filepath.Clean(path)
	if filepath.IsAbs(local) {
		local, _ = filepath.Rel(s.Dir(space), local) // "" is refused below
	}
	if !filepath.IsLocal(local) {
		return "", fmt.Errorf("%s is outside the workspace", path)
	}
	return local, nil
}

// Open opens a file or a folder of a space for reading.
func (s Spaces) Open(space, path string) (file *os.File, info fs.FileInfo, err error) {
	err = s.at(space, path, func(root *os.Root, local string) error {
		// Without O_NONBLOCK, opening a named pipe would wait for ever.
		if file, err = root.OpenFile(local, os.O_RDONLY|syscall.O_NONBLOCK, 0); err != nil {
			return err
		}
		if info, err = file.Stat(); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			err = errors.New("not a regular file")
		}
		if err != nil {
			_ = file.Close()
		}
		return err
	})
	return file, info, err
}

// Read returns a whole file, unless it is larger than limit.
func (s Spaces) Read(space, path string, limit int64) ([]byte, error) {
	file, info, err := s.Open(space, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder", path)
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", path, limit>>10)
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// Write replaces a file of a space, whole or not at all.
func (s Spaces) Write(space, path string, content io.Reader) error {
	return s.at(space, path, func(root *os.Root, local string) error { return disk.Write(root, local, content) })
}

// at runs fn on a path, and keeps the gateway's own folders out of its error.
func (s Spaces) at(space, path string, fn func(root *os.Root, local string) error) error {
	local, err := s.Local(space, path)
	if err != nil {
		return err
	}
	root, err := s.Root(space)
	if err == nil {
		defer root.Close()
		err = fn(root, local)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// FileName turns a name that someone else chose into one plain path element.
func FileName(name string) string {
	name = text.Clean(name[strings.LastIndexAny(name, `/\`)+1:])
	name = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) || strings.ContainsRune(`<>:"|?*`, r) {
			return '_'
		}
		return r
	}, strings.Trim(name, ". "))
	if extension := filepath.Ext(name); len(name) > 160 {
		name = text.Head(name, 120) + text.Head(extension, 16)
	}
	if name == "" {
		return "file"
	}
	return name
}
