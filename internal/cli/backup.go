package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"claw/internal/app"
	"claw/internal/backup"
	"claw/internal/client"
	"claw/internal/config"
)

type backupCommand struct {
	Path string `arg:"" optional:"" help:"The archive to write, or a folder for it; else this folder."`
}

func (c backupCommand) Run(e *env) error { return report(c.write(e)) }

func (c backupCommand) write(e *env) (any, error) {
	cfg, err := config.Load(e.home)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(c.Path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, time.Now().Format("claw-20060102-150405.zip"))
	} else if err == nil {
		older, err := backup.Open(path)
		if err != nil {
			return nil, fmt.Errorf("%w, so it is not replaced", err)
		}
		_ = older.Close() // it was only read
	}
	if err := backup.Write(e.ctx, cfg, path); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return facts{"path": path, "size": info.Size()}, nil
}

type restoreCommand struct {
	Path string `arg:"" help:"An archive from claw backup."`
}

func (c restoreCommand) Run(e *env) error {
	replaced, err := c.restore(e)
	return report(facts{"restored": true, "replaced_data": replaced}, err)
}

func (c restoreCommand) restore(e *env) (replaced string, err error) {
	archive, err := backup.Open(c.Path)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	unlock, err := app.LockHome(e.home)
	running := errors.Is(err, app.ErrRunning)
	if err == nil {
		defer unlock() //nolint:errcheck // it ends with the process
	} else if !running {
		return "", err
	}
	if err := archive.Settings(e.home); err != nil {
		return "", err
	}
	cfg, err := config.Load(e.home)
	if err != nil {
		return "", err
	} else if running && cfg.Storage.URL != "" {
		return "", errors.New("on PostgreSQL, stop every gateway of the database before a restore")
	}
	if replaced, err = archive.Stage(e.ctx, cfg); err != nil {
		return "", err
	} else if !running {
		return replaced, backup.Finish(cfg)
	}
	gateway, err := client.Local(e.home)
	if err == nil {
		err = gateway.Do(e.ctx, http.MethodPost, "/restart", nil, nil)
	}
	if err != nil {
		return "", errors.Join(err, backup.Discard(cfg))
	}
	if _, err := awaitGateway(e.ctx, e.home, gateway.Beacon, 2*time.Minute); err != nil {
		return "", errors.New("the gateway has not come back; its next start finishes the restore")
	}
	return replaced, nil
}
