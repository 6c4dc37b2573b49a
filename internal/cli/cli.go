// Package cli is the claw command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"claw/internal/app"
	"claw/internal/config"
)

// An env is what every command is given.
type env struct {
	ctx  context.Context // ends at SIGINT or SIGTERM
	home string
}

// Main runs the command line, and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := run(ctx, args)
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "claw:", err)
		return 1
	}
	return 0
}

func run(ctx context.Context, args []string) error {
	home, err := config.Home()
	if err != nil {
		return err
	}
	root := declare(&env{ctx, home}, &cobra.Command{
		Use: "claw", Short: "A self-hosted AI agent gateway.", SilenceErrors: true, SilenceUsage: true,
	}, reflect.ValueOf(new(commands)).Elem())
	root.Args, root.SuggestionsMinimumDistance = refuseUnknown, 2
	root.SetArgs(spellOut(root, args))
	cmd, err := root.ExecuteC()
	if err == nil || errors.As(err, new(runError)) {
		return err
	}
	return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
}

// refuseUnknown refuses a word where a command should be.
func refuseUnknown(root *cobra.Command, words []string) error {
	if len(words) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(words[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", words[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q; a chat's commands go through claw send, as in: claw send status", words[0])
}

type versionCommand struct{}

func (versionCommand) Run(*env) error {
	_, err := fmt.Println("claw", app.Version)
	return err
}
