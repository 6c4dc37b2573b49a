// Package process starts children that know none of the gateway's secrets,
// that can be ended with all they have started, and that never outlive it.
package process

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"
)

// Environment is the few harmless variables of the gateway's, and then extra ones as NAME=value, which win.
func Environment(extra ...string) []string {
	env := []string{} // to exec, nil means all
	for _, name := range []string{
		"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
		"SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "TEMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMFILES",
	} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return append(env, extra...)
}

// A Tree is a child and all that it starts. When the child ends, so does the rest.
type Tree struct {
	kill func()
	done chan struct{}
	err  error
}

// Start starts cmd, which is killed when ctx ends. A nil cmd.Env means Environment().
// It closes cmd.ExtraFiles. Do not use cmd's own Wait or pipes: see StartPiped.
func Start(ctx context.Context, cmd *exec.Cmd) (*Tree, error) { return start(ctx, cmd, false) }

func start(ctx context.Context, cmd *exec.Cmd, marked bool) (*Tree, error) {
	if cmd.Env == nil {
		cmd.Env = Environment()
	}
	cmd.WaitDelay = 2 * time.Second // for output that a grandchild holds open
	kill, err := startTied(cmd, marked)
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
	if err != nil {
		return nil, err
	}
	t := &Tree{kill: kill, done: make(chan struct{})}
	stop := context.AfterFunc(ctx, kill)
	go func() {
		if t.err = cmd.Wait(); errors.Is(t.err, exec.ErrWaitDelay) {
			t.err = nil
		}
		stop()
		kill()
		close(t.done)
	}()
	return t, nil
}

// StartPiped is Start for a child that is spoken to. The caller closes both pipes.
// Such a child lives long, so at its end even a process that it has detached is looked for.
func StartPiped(ctx context.Context, cmd *exec.Cmd) (tree *Tree, stdin io.WriteCloser, stdout io.ReadCloser, err error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer childIn.Close()
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, errors.Join(err, in.Close())
	}
	defer childOut.Close()
	cmd.Stdin, cmd.Stdout = childIn, childOut
	if tree, err = start(ctx, cmd, true); err != nil {
		return nil, nil, nil, errors.Join(err, in.Close(), out.Close())
	}
	return tree, in, out, nil
}

// Run is Start and Wait.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	tree, err := Start(ctx, cmd)
	if err != nil {
		return err
	}
	return tree.Wait()
}

// Done is closed once the child has ended.
func (t *Tree) Done() <-chan struct{} { return t.done }

// Wait returns how the child ended, as exec.Cmd's does. It may be called many times.
func (t *Tree) Wait() error {
	<-t.done
	return t.err
}

// Stop gives the child some time to end by itself, as after closing its input, then kills the tree and waits.
func (t *Tree) Stop(grace time.Duration) {
	select {
	case <-t.done:
	case <-time.After(grace):
		t.kill()
		<-t.done
	}
}

// Helper prepares this very program to do one job as a child. Its main, or a TestMain, must call Serve.
func Helper(job string, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	return exec.Command(self, append([]string{"--helper=" + job}, args...)...), err
}

// Serve does a job and exits, if Helper started this process for it. A failure goes to standard error.
func Serve(job string, work func(args []string) error) {
	if len(os.Args) < 2 || os.Args[1] != "--helper="+job {
		return
	}
	if err := work(os.Args[2:]); err != nil {
		Fail(err)
	}
	os.Exit(0)
}

// HelperFailed is the exit status of a helper that has said why it failed.
const HelperFailed = 125

// Fail ends a helper.
func Fail(err error) {
	_, _ = os.Stderr.WriteString(err.Error())
	os.Exit(HelperFailed)
}
