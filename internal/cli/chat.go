package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"claw/internal/app"
	"claw/internal/client"
	"claw/internal/config"
	"claw/internal/console"
	"claw/internal/model/providers"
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

	ctx, stop := context.WithCancel(e.ctx)
	defer stop()
	var chatting sync.WaitGroup
	var once sync.Once
	var chatErr error
	served := make(chan struct{})
	err = gateway.Serve(ctx, func(gateway *app.App) {
		once.Do(func() {
			if interactive() {
				gateway.Greet(os.Stdout)
			}
			chatting.Go(func() {
				chatErr = attach(ctx, e.home)
				stop()
				select {
				case <-served:
				case <-time.After(time.Second):
					if interactive() {
						fmt.Println("Claw stops in a moment: it gives the work in progress time to end.")
					}
				}
			})
		})
	})
	close(served)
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
	if info, err := os.Stat(path); err == nil && info.Size() > 8<<20 {
		_ = os.Rename(path, path+".1") // else it grows until the next start
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// attach opens the console of the gateway that has the home.
func attach(ctx context.Context, home string) error {
	gateway, err := client.Local(home)
	for tries := 0; (err != nil || gateway.URL == "") && tries < 100; tries++ { // it is still starting
		time.Sleep(50 * time.Millisecond)
		gateway, err = client.Local(home)
	}
	if err != nil || gateway.URL == "" {
		return errors.Join(fmt.Errorf("the gateway on %s does not say where it listens", home), err)
	}
	return converse(ctx, gateway, "")
}

// converse opens the terminal interface, or the plain console where there is no terminal that can show it.
func converse(ctx context.Context, gateway *client.Client, where string) error {
	title := "Claw " + app.Version + where
	if columns, _, _ := term.GetSize(int(os.Stdout.Fd())); interactive() && columns > 0 && os.Getenv("TERM") != "dumb" {
		return tui.Run(ctx, gateway, title)
	} else if interactive() {
		fmt.Printf("%s. /help lists the commands, and exit leaves.\n", title)
	}
	return (&console.Console{In: os.Stdin, Out: os.Stdout, Errors: os.Stderr, Interactive: interactive()}).Run(ctx, gateway)
}

// askForKey asks once for an API key, and keeps the answer.
func askForKey(ctx context.Context, gateway *app.App) error {
	if _, err := os.Stat(filepath.Join(gateway.Config.Home, config.SavedName)); err == nil {
		return nil
	}
	fmt.Println("Claw needs a model, and found no API key and no Ollama.")
	for {
		fmt.Print("Paste an Anthropic, OpenAI, Gemini or OpenRouter API key, or press Enter to skip: ")
		key, err := readSecret(ctx)
		if err != nil {
			return err
		} else if key == "" {
			return config.Save(gateway.Config.Home, nil)
		}
		if provider, ok := providers.Guess(key); ok {
			fmt.Printf("Using %s. The key is kept in %s.\n", provider.Model, filepath.Join(gateway.Config.Home, config.SavedName))
			return gateway.UseProvider(provider)
		}
		fmt.Println("That does not look like a key of theirs. For any other provider, skip this and see docs/models.md.")
	}
}

// readSecret reads a line without showing it, and leaves the terminal as it was, also after Ctrl-C.
func readSecret(ctx context.Context) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, before) //nolint:errcheck // nothing more can be done
	typed := make(chan string, 1)
	go func() { // a signal does not end the read
		defer close(typed)
		if secret, err := term.NewTerminal(os.Stdin, "").ReadPassword(""); err == nil {
			typed <- secret
		}
	}()
	select {
	case secret, ok := <-typed:
		if ok {
			return strings.TrimSpace(secret), nil
		}
	case <-ctx.Done():
	}
	return "", exitCode(130)
}
