package workspace

import (
	"fmt"
	"io/fs"
	"strings"

	"claw/internal/chat"
	"claw/internal/config"
)

// Used is the size of all files of a space, in bytes.
func (s Spaces) Used(space string) (total int64) {
	root, err := s.Root(space)
	if err != nil {
		return 0
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil // files come and go meanwhile
	})
	return total
}

// CheckRoom says why a space may not grow by so many bytes on a user's behalf.
func (s Spaces) CheckRoom(user chat.User, space string, growth int64) error {
	limit := s.Limit(user)
	if limit == config.Unlimited || growth <= 0 || s.Used(space)+growth <= limit {
		return nil
	}
	return fmt.Errorf("the workspace would hold more than its %d MB; delete some files first", limit>>20)
}

// WriteFor is Write, unless that makes the space grow past the user's limit.
func (s Spaces) WriteFor(user chat.User, space, path, content string) error {
	growth := int64(len(content))
	if file, old, err := s.Open(space, path); err == nil {
		growth -= old.Size()
		_ = file.Close()
	}
	if err := s.CheckRoom(user, space, growth); err != nil {
		return err
	}
	return s.Write(space, path, strings.NewReader(content))
}
