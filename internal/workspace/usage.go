package workspace

import "io/fs"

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
