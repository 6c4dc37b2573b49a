// Package shell runs commands in the sandbox, for everyone, the owner too.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/process"
	"claw/internal/sandbox"
	"claw/internal/workspace"
)

const (
	maxCommand = 100 << 10 // Linux takes no argument above 128 KiB
	maxSeconds = 3600
	keptOutput = 200 << 10
	maxOutput  = 100 << 20
)

func network() access.Permission { return access.Permission{Name: "tools:network", Rank: chat.Owner} }

// A Shell is the tool.
type Shell struct {
	Config  *config.Config
	Sandbox *sandbox.Sandbox
	Spaces  workspace.Spaces
	// Widen adds what the caller's skills need to their rules.
	Widen func(*action.Call, sandbox.Rules) sandbox.Rules
}

// Rules are what a caller's commands may reach, skills aside. In a group, where others
// write the workspace and read the answers, the owner's private folders stay closed.
func (s *Shell) Rules(call *action.Call) sandbox.Rules {
	rules := sandbox.Rules{Dir: s.Spaces.Dir(call.Space), Network: access.Policy(s.Config.Security.Allow).Allows(call.User.Rank, network())}
	if call.User.Rank == chat.Owner && call.Message.Group == "" {
		rules.Read, rules.Write = s.Config.Shell.Read, s.Config.Shell.Write
	}
	return rules
}

// Action declares the tool.
func (s *Shell) Action() *action.Action {
	return action.New(action.Spec{
		Name: "shell", Tool: "Run a bash command in the workspace, sandboxed. Only files there outlast it.", Ordered: true,
		Permission: access.Permission{Name: "tools:shell", Rank: chat.Member}, Further: []access.Permission{network()},
	}, s.run)
}

type arguments struct {
	Command string `json:"command"`
	Seconds int    `json:"timeout_seconds,omitempty"`
}

func (a arguments) Check() error {
	switch {
	case strings.TrimSpace(a.Command) == "" || strings.Contains(a.Command, "\x00"):
		return errors.New("command is empty or holds a NUL")
	case len(a.Command) > maxCommand:
		return fmt.Errorf("command is longer than %d KiB; write it to a file and run that", maxCommand>>10)
	case a.Seconds < 0 || a.Seconds > maxSeconds:
		return fmt.Errorf("timeout_seconds must be between 1 and %d", maxSeconds)
	}
	return nil
}

func (s *Shell) run(ctx context.Context, call *action.Call, args arguments) (any, error) {
	root, err := s.Spaces.Root(call.Space)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if limit := s.Spaces.Limit(call.User); limit != config.Unlimited {
		var stop context.CancelFunc
		ctx, args.Command, stop = s.ration(ctx, call.Space, limit, args.Command)
		defer stop()
	}
	rules := s.Widen(call, s.Rules(call))
	cmd, err := s.Sandbox.Command(rules, interpreter(), "-c", args.Command)
	if err != nil {
		return nil, fmt.Errorf("the shell is off: %w", err)
	}

	limit := cmp.Or(time.Duration(args.Seconds)*time.Second, s.Config.Shell.Timeout.Duration)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("killed after %v; timeout_seconds allows longer", limit))
	defer cancel()
	output, err := collect(ctx, cmd)
	output = conceal(output, rules.Env)
	if err != nil {
		return nil, errors.New(strings.TrimSpace(cmp.Or(context.Cause(ctx), err).Error() + "\n" + output))
	}
	return cmp.Or(output, "(no output)"), nil
}

func interpreter() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// collect runs a command, and returns both its outputs as one.
func collect(ctx context.Context, cmd *exec.Cmd) (string, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = in, in
	tree, err := process.Start(ctx, cmd)
	_ = in.Close() // the child has its own
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = out.Close() })()
	output := &process.Output{Limit: keptOutput}
	if _, err := io.CopyN(output, out, maxOutput); err == nil {
		tree.Stop(0)
		return output.String(), fmt.Errorf("killed after printing %d MB", maxOutput>>20)
	}
	return output.String(), cmp.Or(tree.Wait(), context.Cause(ctx))
}

// conceal keeps the keys that skills were granted out of the conversation, should a command print one.
func conceal(output string, variables []string) string {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		secret := slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASS"}, func(word string) bool { return strings.Contains(strings.ToUpper(name), word) })
		if secret && len(value) >= 8 {
			output = strings.ReplaceAll(output, value, "[$"+name+"]")
		}
	}
	return output
}
