package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/workspace"
)

const (
	fetchTries = 4
	fetchLimit = 5 * time.Minute
)

// fetchFiles brings the message's files into the workspace. The agent is told of one that fails.
func (t *Turn) fetchFiles(ctx context.Context) {
	fetcher, ok := t.channel.(Fetcher)
	if !ok {
		return
	}
	for i := range t.Message.Files {
		file := &t.Message.Files[i]
		if file.Path != "" {
			continue
		}
		file.Name = workspace.FileName(file.Name)
		to := path.Join("received", fmt.Sprintf("%d-%d-%s", t.ID, i+1, file.Name))
		if err := t.fetch(ctx, fetcher, *file, to); err != nil {
			file.Problem = err.Error()
		} else {
			file.Space, file.Path = t.Space, to
		}
	}
}

func (t *Turn) fetch(ctx context.Context, fetcher Fetcher, file chat.File, to string) error {
	tooLarge := fmt.Errorf("it is larger than %d MB", chat.MaxFile>>20)
	if file.Size > chat.MaxFile {
		return tooLarge
	}
	if err := t.g.Spaces.CheckRoom(t.User, t.Space, max(file.Size, 1)); err != nil { // not every channel knows the size
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	content, err := fetcher.Fetch(ctx, file)
	for tries := 1; err != nil; tries++ {
		if IsPermanent(err) || tries == fetchTries || !clock.Sleep(ctx, clock.Backoff(tries+1, sendRetry)) {
			return cmp.Or(context.Cause(ctx), err)
		}
		content, err = fetcher.Fetch(ctx, file)
	}
	defer content.Close()
	err = t.g.Spaces.Write(t.Space, to, http.MaxBytesReader(nil, content, chat.MaxFile))
	if errors.As(err, new(*http.MaxBytesError)) {
		return tooLarge
	}
	return err
}
