package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/disk"
	"claw/internal/workspace"
)

type filesCommand struct {
	List   filesList   `cmd:"" default:"" help:"List your files, newest first."`
	Delete filesDelete `cmd:"" help:"Delete a file."`
}

type filesList struct {
	Query       string `query:"q" placeholder:"TEXT" help:"A piece of the name."`
	Installed   *bool  `query:"installed" help:"Only files in the knowledge base or, with false, only others."`
	Page        int    `query:"page" placeholder:"N" help:"From 1."`
	PageSize    int    `query:"page_size" placeholder:"N" help:"20 unless given, 100 at most."`
	SessionID   string `query:"session_id" placeholder:"ID" help:"Only this session's."`
	TaskID      string `query:"task_id" placeholder:"ID" help:"Only this task's."`
	ContentType string `query:"content_type" placeholder:"PREFIX" help:"Such as image/."`
}

func (c filesList) Run(e *env) error { return e.show(http.MethodGet, withQuery("/files", c), nil) }

type filesDelete struct {
	FileID string `arg:""`
}

func (c filesDelete) Run(e *env) error {
	return e.show(http.MethodDelete, "/files/"+url.PathEscape(c.FileID), nil)
}

type uploadCommand struct {
	Path      string `arg:"" optional:"" help:"The file."`
	URL       string `query:"url" placeholder:"URL" help:"Have the gateway fetch this address instead."`
	Filename  string `query:"filename" placeholder:"NAME" help:"The name to store it under."`
	SessionID string `query:"session_id" placeholder:"ID" help:"The session to tell of it; else the last used."`
	TaskID    string `query:"task_id" placeholder:"ID" help:"The task to file it under."`
}

func (c uploadCommand) Run(e *env) error {
	if (c.Path == "") == (c.URL == "") {
		return failWith(exitFailed, "INVALID_ARGS", errors.New("give either a path or --url"))
	}
	var stored json.RawMessage
	var err error
	if c.URL != "" {
		err = e.do(http.MethodPost, withQuery("/files/upload", c), nil, &stored)
	} else {
		err = c.sendFile(e, &stored)
	}
	switch status := client.Status(err); {
	case err == nil:
		return emitKind("event", "uploaded", stored)
	case errors.As(err, new(exitCode)):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return failWith(exitNoFile, "NOT_FOUND", err)
	case status == http.StatusUnauthorized:
		return failWith(exitSignedOut, "AUTH_FAILED", err)
	case status == http.StatusPaymentRequired:
		return failWith(exitNoService, codeOf(err), err)
	case status == http.StatusBadRequest || errors.Is(err, fs.ErrPermission):
		return failWith(exitFailed, codeOf(err), err)
	}
	return failWith(exitNetwork, codeOf(err), err)
}

func (c uploadCommand) sendFile(e *env, result any) error {
	info, err := os.Stat(c.Path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return failWith(exitFailed, "NOT_A_FILE", fmt.Errorf("%s is not a regular file", c.Path))
	case info.Size() > chat.MaxFile:
		return failWith(exitFailed, "FILE_TOO_LARGE", fmt.Errorf("%s has %d bytes, and the limit is %d (20 MB)", c.Path, info.Size(), chat.MaxFile))
	}
	file, err := os.Open(c.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	gateway, err := client.New(e.home)
	if err != nil {
		return err
	}
	bar := newProgress(info.Name(), info.Size())
	defer bar.end()
	return gateway.Upload(e.ctx, queryOf(c), workspace.FileName(info.Name()), info.Size(),
		func() io.Reader { return bar.track(io.NewSectionReader(file, 0, info.Size())) }, result)
}

type downloadCommand struct {
	FileID string `arg:""`
	Output string `short:"o" placeholder:"PATH" help:"The file to write or replace, or a folder. Without it, nothing is replaced."`
}

func (c downloadCommand) Run(e *env) error {
	path, size, err := c.download(e)
	switch client.Status(err) {
	case http.StatusNotFound:
		return failWith(exitFailed, "NO_URL", errors.New("that file id no longer exists, or is not yours"))
	case http.StatusUnauthorized:
		return failWith(exitSignedOut, codeOf(err), err)
	}
	if err != nil {
		return failWith(exitFailed, "DOWNLOAD_FAILED", err)
	}
	return emitKind("event", "complete", facts{"path": path, "size": size})
}

func (c downloadCommand) download(e *env) (path string, size int64, err error) {
	gateway, err := client.New(e.home)
	if err != nil {
		return "", 0, err
	}
	file, content, err := gateway.Download(e.ctx, c.FileID)
	if err != nil {
		return "", 0, err
	}
	defer content.Close()
	if path, err = filepath.Abs(c.target(workspace.FileName(file.Filename))); err != nil {
		return "", 0, err
	}
	bar := newProgress(filepath.Base(path), file.Size)
	defer bar.end()
	return path, file.Size, save(path, bar.track(content))
}

// target is the path that the user named, or else a free one for the file's own name.
func (c downloadCommand) target(name string) string {
	folder := cmp.Or(c.Output, ".")
	if !namesFolder(folder) {
		return c.Output
	}
	path, extension := filepath.Join(folder, name), filepath.Ext(name)
	for n := 1; ; n++ {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
		path = filepath.Join(folder, fmt.Sprintf("%s (%d)%s", strings.TrimSuffix(name, extension), n, extension))
	}
}

// namesFolder reports whether a path is a folder, or is written as one.
func namesFolder(path string) bool {
	info, err := os.Stat(path)
	return (err == nil && info.IsDir()) || os.IsPathSeparator(path[len(path)-1])
}

// save writes a file whole or not at all, unless the path is a device or a pipe.
func save(path string, content io.Reader) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		sink, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = io.Copy(sink, content)
		return errors.Join(err, sink.Close())
	} else if err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	return disk.Write(folder, filepath.Base(path), content)
}
