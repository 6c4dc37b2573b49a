package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/term"

	"claw/internal/app"
	"claw/internal/client"
	"claw/internal/clock"
	"claw/internal/config"
	"claw/internal/console"
	"claw/internal/protocol"
	"claw/internal/tui"
)

type chatCommand struct{}

func (chatCommand) Run(e *env) error {
	remote, err := client.New(e.home)
	if err != nil {
		return err
	} else if remote.Chosen() && !ownAndDown(e, remote) {
		return converse(e.ctx, remote, " at "+remote.URL)
	}
	if err := os.MkdirAll(e.home, 0o700); err != nil {
		return err
	}
	logs, err := openLog(filepath.Join(e.home, "claw.log"))
	if err != nil {
		return err
	}
	defer logs.Close()
	gateway, err := open(e, logs)
	if errors.Is(err, app.ErrRunning) {
		return attach(e.ctx, e.home)
	} else if err != nil {
		return err
	}
	if interactive() && gateway.Chain.First("") == nil {
		if err := askForKey(e.ctx, gateway); err != nil {
			return errors.Join(err, gateway.Close())
		}
	}
	return serveWithConsole(e.ctx, gateway, e.home)
}

// serveWithConsole runs a gateway and a console on it, until either ends.
func serveWithConsole(ctx context.Context, gateway *app.App, home string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	serving, served := context.WithCancel(context.Background())
	var chatting sync.WaitGroup
	var chatErr error
	var first sync.Once // the console outlives a restart of the gateway
	err := gateway.Serve(ctx, func(gateway *app.App) {
		first.Do(func() {
			if interactive() {
				gateway.Greet(os.Stdout)
			}
			chatting.Go(func() {
				chatErr = attach(ctx, home)
				stop()
				if clock.Sleep(serving, time.Second) && interactive() {
					fmt.Println("Claw stops in a moment: it gives the work in progress time to end.")
				}
			})
		})
	})
	served()
	stop()
	chatting.Wait()
	return errors.Join(err, chatErr)
}

// ownAndDown reports whether a client points at where this home's gateway would listen, and nothing answers there.
func ownAndDown(e *env, gateway *client.Client) bool {
	cfg, err := config.Load(e.home)
	if err != nil {
		return false
	}
	_, port, _ := net.SplitHostPort(cfg.Server.Listen) // Load has checked it
	if !gateway.At("http://"+cfg.Server.Listen) && !gateway.At("http://127.0.0.1:"+port) {
		return false
	}
	_, err = gateway.Health(e.ctx)
	return errors.As(err, new(*client.Unreachable))
}

// openLog appends to the log of a gateway whose terminal is taken, and starts it anew once it is large.
func openLog(path string) (*os.File, error) {
	const large = 8 << 20
	if info, err := os.Stat(path); err == nil && info.Size() > large {
		_ = os.Rename(path, path+".1") // else it grows until the next start
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func interactive() bool { return isTerminal(os.Stdin) }

// attach opens the console of the gateway that has the home.
func attach(ctx context.Context, home string) error {
	gateway, err := awaitGateway(ctx, home, protocol.Beacon{}, 5*time.Second)
	if err != nil {
		return err
	}
	return converse(ctx, gateway, "")
}

// startupPoll is how often a command looks for a gateway that is starting.
const startupPoll = 20 * time.Millisecond

// awaitGateway returns the owner's client of the home's gateway, which may still be starting.
// It passes over a stale beacon, such as a crash leaves.
func awaitGateway(ctx context.Context, home string, stale protocol.Beacon, patience time.Duration) (*client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		gateway, err := client.Local(home)
		if err == nil && gateway.URL != "" && gateway.Beacon != stale {
			return gateway, nil
		}
		if !clock.Sleep(ctx, startupPoll) {
			return nil, errors.Join(fmt.Errorf("the gateway on %s does not say where it listens", home), err)
		}
	}
}

// converse opens the terminal interface, or the plain console where there is no terminal that can show it.
func converse(ctx context.Context, gateway *client.Client, where string) error {
	title := "Claw " + app.Version + where
	columns, _, _ := term.GetSize(int(os.Stdout.Fd())) // 0 unless it is a terminal
	if interactive() && columns > 0 && os.Getenv("TERM") != "dumb" {
		return tui.Run(ctx, gateway, title)
	}
	if interactive() {
		fmt.Printf("%s. /help lists the commands, and exit leaves.\n", title)
	}
	return (&console.Console{In: os.Stdin, Out: os.Stdout, Errors: os.Stderr, Interactive: interactive()}).Run(ctx, gateway)
}
