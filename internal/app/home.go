package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"claw/internal/client"
	"claw/internal/protocol"
)

// ErrRunning is Open's error when another gateway has the home.
var ErrRunning = errors.New("a gateway is already running")

// LockHome keeps any other gateway off a home until unlock is called.
func LockHome(home string) (unlock func() error, err error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(home, "claw.lock"))
	if free, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !free {
		return nil, fmt.Errorf("%w on %s; run `claw` to attach to it, or set CLAW_HOME to start another", ErrRunning, home)
	}
	return lock.Unlock, nil
}

func (a *App) lockHome(context.Context) error {
	unlock, err := LockHome(a.Config.Home)
	if err == nil {
		a.onClose(unlock)
		_ = os.Remove(a.beaconPath()) // a crash leaves it
	}
	return err
}

func (a *App) listen(context.Context) (err error) {
	if a.listener, err = net.Listen("tcp", a.Config.Server.Listen); err != nil {
		if cause, ok := errors.AsType[*net.OpError](err); ok {
			err = cause.Err
		}
		return fmt.Errorf("cannot listen on %s (%w); choose another address with [server].listen in %s",
			a.Config.Server.Listen, err, filepath.Join(a.Config.Home, "config.toml"))
	}
	a.onClose(func() error {
		_ = a.listener.Close() // the server has, if it ran
		return nil
	})
	address := a.listener.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	a.URL = "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
	return nil
}

func (a *App) beaconPath() string { return filepath.Join(a.Config.Home, protocol.BeaconFile) }

// announce lets programs that can read the home reach the gateway as its owner.
func (a *App) announce(ctx context.Context) error {
	if _, err := os.Stat(client.CredentialsPath(a.Config.Home)); errors.Is(err, fs.ErrNotExist) {
		if a.FirstStart { // the owner may have made the folder themselves, for config.toml
			if err := os.Chmod(a.Config.Home, 0o700); err != nil {
				return err
			}
		}
		tokens, err := a.Server.OwnerTokens(ctx)
		if err == nil {
			err = client.NewCredentials(client.LocalProvider, a.URL, tokens).Save(a.Config.Home)
		}
		if err != nil {
			return err
		}
	}
	beacon, err := json.Marshal(protocol.Beacon{URL: a.URL, Secret: a.Server.HomeSecret})
	if err != nil {
		return err
	}
	return os.WriteFile(a.beaconPath(), beacon, 0o600)
}
