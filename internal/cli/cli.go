// Package cli is the claw command.
package cli

import (
	"context"
	"encoding/json"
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

type commands struct {
	Chat  chatCommand  `cmd:"" default:"" help:"Chat on this terminal, starting the gateway if need be (the default)."`
	Serve serveCommand `cmd:"" help:"Run the gateway without a console."`
	Send  sendCommand  `cmd:"" group:"Messaging" help:"Send one message and print the events of its answer as NDJSON."`
	clientCommands
	Skills   skillsCommand   `cmd:"" help:"Add, list and remove skills."`
	WhatsApp whatsappCommand `cmd:"" name:"whatsapp" help:"Link the gateway to a WhatsApp account."`
	Web      webCommand      `cmd:"" help:"Print a link that signs a browser in to the web page."`
	Migrate  migrateCommand  `cmd:"" help:"Copy this home's SQLite database into PostgreSQL."`
	Version  versionCommand  `cmd:"" help:"Print the version."`
}

// An env is what every command is given.
type env struct {
	ctx  context.Context // ends at SIGINT or SIGTERM
	home string
}

// exitCode is the error of a command that has said what went wrong itself.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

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
	root.SetArgs(spellOut(root, args))
	cmd, err := root.ExecuteC()
	if err == nil || errors.As(err, new(ran)) {
		return err
	}
	return fmt.Errorf("%s (see %s --help)", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
}

// emit prints a value as one line of JSON.
func emit(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

type versionCommand struct{}

func (versionCommand) Run(*env) error {
	_, err := fmt.Println("claw", app.Version)
	return err
}
