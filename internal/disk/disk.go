// Package disk writes files so that a crash leaves the old content or the new, never a part.
package disk

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write replaces the file at path below root, making its folders. A new file is private to this account.
func Write(root *os.Root, path string, content io.Reader) (err error) {
	for range 8 { // a link stays a link
		target, err := root.Readlink(path)
		if err != nil || filepath.IsAbs(target) {
			break
		}
		path = filepath.Join(filepath.Dir(path), target)
	}
	dir := filepath.Dir(path)
	if err := root.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	mode := os.FileMode(0o600)
	if old, err := root.Stat(path); err == nil && old.IsDir() {
		return errors.New("it is a folder")
	} else if err == nil {
		mode = old.Mode().Perm()
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	temporary := filepath.Join(dir, ".claw-"+rand.Text())
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = root.Rename(temporary, path)
	}
	if err != nil {
		return errors.Join(err, root.Remove(temporary))
	}
	if folder, err := root.Open(dir); err == nil {
		_ = folder.Sync() // not every system can sync a folder
		return folder.Close()
	}
	return nil
}

// WriteFile is Write for a path that Claw chose itself.
func WriteFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	return Write(root, filepath.Base(path), bytes.NewReader(content))
}
