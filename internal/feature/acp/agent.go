package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/config"
	"claw/internal/process"
	"claw/internal/sandbox"
	"claw/internal/text"
)

const (
	// exitGrace is how long an agent has to end by itself, and its output after it.
	exitGrace = time.Second
	// maxPrinted is how much of what an agent prints is kept for an error.
	maxPrinted = 1200
)

// The states of an agent, as /acp status shows them.
const (
	stopped  = "stopped"
	starting = "starting"
	running  = "running"
	idle     = "idle"
)

// An agent is one process with one session.
type agent struct {
	f      *Feature
	driver config.Driver
	conn   conn
	life   context.Context // ends with the reason why the process did, or must
	end    context.CancelCauseFunc
	output process.Output

	ready chan struct{} // closed once the session is open
	gone  chan struct{} // closed once nothing is left of the process

	// These are set before ready is closed.
	id         string
	loadMethod string // empty if it keeps no sessions
	canClose   bool
	unconfined bool

	busy          chan struct{} // held by whoever is prompting
	sideQuestions chan sideQuestion

	mu            sync.Mutex
	settings      settings
	plan          []step
	firstNoise    string
	call          *action.Call // the latest, whose chat gets the questions
	prompt        *prompt      // in flight
	cancel        context.CancelCauseFunc
	openQuestions int
	heardAt       time.Time
}

func (f *Feature) newAgent(call *action.Call, driver config.Driver) *agent {
	a := &agent{
		f: f, driver: driver, call: call, heardAt: time.Now(), output: process.Output{Limit: maxPrinted},
		ready: make(chan struct{}), gone: make(chan struct{}),
		busy: make(chan struct{}, 1), sideQuestions: make(chan sideQuestion),
	}
	a.life, a.end = context.WithCancelCause(f.life)
	a.conn = conn{life: a.life, onNotice: a.onNotice, onRequest: a.onRequest, onNoise: a.onNoise, outgoing: make(chan object, maxOutgoing)}
	return a
}

// command prepares the agent's program, with Claw's folders hidden if this computer can do that.
func (a *agent) command(folder, space string) (*exec.Cmd, error) {
	d := a.driver
	program, err := exec.LookPath(d.Command[0])
	if err == nil { // it runs in another folder
		program, err = filepath.Abs(program)
	}
	if err != nil {
		install := ""
		if d.Install != "" {
			install = " (" + d.Install + ")"
		}
		return nil, failure("Cannot start %s: the program %q is not installed, or not on Claw's PATH. Install it%s, or give its path as [acp.drivers.%[1]s].command. The drivers are: %[4]s.",
			d.Name, d.Command[0], install, strings.Join(a.f.config.ACP.Names(), ", "))
	}
	received := filepath.Join(a.f.gateway.Spaces.Dir(space), "received")
	_ = os.Mkdir(received, 0o700) // the sandbox can show only a folder that is there
	rules := sandbox.Rules{Loose: true, Dir: folder, Read: []string{received}, Env: d.List()}
	cmd, err := a.f.sandbox.Command(rules, append([]string{program}, d.Command[1:]...)...)
	if errors.Is(err, sandbox.ErrNone) {
		a.unconfined = true
		cmd = exec.Command(program, d.Command[1:]...)
		cmd.Dir, cmd.Env = folder, process.Environment(rules.Env...)
	} else if err != nil {
		return nil, failure("Cannot start %s: %w. Send /acp close, then attach with another --cwd.", d.Name, err)
	}
	return cmd, nil
}

// run keeps the process until it ends or a.life does.
func (a *agent) run(folder, space string) error {
	cmd, err := a.command(folder, space)
	if err != nil {
		return err
	}
	cmd.Stderr = &a.output
	tree, stdin, stdout, err := process.StartPiped(context.Background(), cmd)
	if err != nil {
		return failure("Cannot start %s: %w.", a.driver.Name, err)
	}
	var pumps sync.WaitGroup
	read := make(chan error, 1)
	pumps.Go(func() { a.conn.write(stdin) })
	pumps.Go(func() { read <- a.conn.read(stdout) })

	select {
	case err = <-read:
	case <-a.life.Done():
	case <-tree.Done():
		select {
		case err = <-read:
		case <-time.After(exitGrace): // something that it started holds its output open
		}
	}
	_ = stdin.Close() // which asks it to end
	tree.Stop(exitGrace)
	a.end(fmt.Errorf("%s ended: %w.%s", a.driver.Name, cmp.Or(err, tree.Wait(), errors.New("exit status 0")), a.printed()))
	_ = stdout.Close()
	pumps.Wait()
	return nil
}

// state says what the process is doing. A nil agent is one that has none.
func (a *agent) state() string {
	if a == nil || a.life.Err() != nil {
		return stopped
	}
	select {
	case <-a.ready:
	default:
		return starting
	}
	if len(a.busy) > 0 {
		return running
	}
	return idle
}

// stop ends the process, and waits until it has gone.
func (a *agent) stop(why error) {
	a.end(why)
	<-a.gone
}

func (a *agent) onNoise(noise []byte) {
	fmt.Fprintf(&a.output, "%s\n", noise)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.firstNoise == "" {
		a.firstNoise = text.Line(string(noise), 100)
	}
}

func (a *agent) printed() string {
	if said := strings.TrimSpace(text.Printable(a.output.String())); said != "" {
		return " It printed:\n" + said
	}
	return ""
}

// request is any request but a prompt. Its error says what to do.
func (a *agent) request(ctx context.Context, method string, params object, result any) error {
	limit := a.f.config.ACP.Timeout.Duration
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := a.conn.call(timed, method, params, result)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("%s did not answer %s within %v. Check in a terminal that `%s` speaks ACP and waits for no input, or raise [acp].timeout.%s",
			a.driver.Name, method, limit, strings.Join(a.driver.Command, " "), a.printed())
	}
	return a.explain(err)
}

// explain words the agent's own errors.
func (a *agent) explain(err error) error {
	refusal, refused := errors.AsType[*rpcError](err)
	_, garbled := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case refused && refusal.Code == codeLoginRequired:
		return failure("%s wants a login (%s). Run `%s` on Claw's computer, as the user that runs Claw, and log in; or name its API key's variable in [acp.drivers.%[1]s].pass_env. Then try again.",
			a.driver.Name, refusal.Error(), cmp.Or(a.driver.Login, a.driver.Command[0]))
	case refused:
		return fmt.Errorf("%s refused: %w", a.driver.Name, err)
	case garbled:
		return fmt.Errorf("%s gave an answer that is not ACP: %w", a.driver.Name, err)
	}
	return err
}
