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
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/config"
	"claw/internal/process"
	"claw/internal/sandbox"
	"claw/internal/text"
)

// An agent is one process with one session.
type agent struct {
	f      *Feature
	driver config.Driver
	conn   conn
	life   context.Context // ends with the reason why the process did, or must
	end    context.CancelCauseFunc
	ready  chan struct{} // closed once the session is open
	gone   chan struct{} // closed once nothing is left of the process
	output process.Output

	// These are set before ready is closed.
	id              string
	reopen          string // the method that loads a session, if it has one
	closes, exposed bool

	floor  chan struct{} // held by whoever is prompting
	asides chan aside

	mu       sync.Mutex
	settings settings
	plan     []step
	noise    string       // the first
	call     *action.Call // the latest, whose chat gets the questions
	prompt   *prompt      // in flight
	cancel   context.CancelCauseFunc
	asking   int
	heardAt  time.Time
}

func (f *Feature) newAgent(call *action.Call, driver config.Driver) *agent {
	a := &agent{
		f: f, driver: driver, call: call, heardAt: time.Now(), output: process.Output{Limit: 1200},
		ready: make(chan struct{}), gone: make(chan struct{}), floor: make(chan struct{}, 1), asides: make(chan aside),
	}
	a.life, a.end = context.WithCancelCause(f.life)
	a.conn = conn{life: a.life, onNotice: a.onNotice, onRequest: a.onRequest, onNoise: a.onNoise, outgoing: make(chan object, 64)}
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
	// Since the attach, either folder may have become a link to Claw's own.
	if _, err := a.f.folder(space, folder); err != nil {
		return nil, failure("%w. Send /acp close, then attach with another --cwd.", err)
	}
	received := filepath.Join(a.f.gateway.Spaces.Dir(space), "received")
	_ = os.Mkdir(received, 0o700) // the check says if it is not there
	if _, err := a.f.folder(space, received); err != nil {
		return nil, failure("%w. Remove it, then try again.", err)
	}
	rules := sandbox.Rules{Loose: true, Dir: folder, Read: []string{received}, Env: d.List()}
	cmd, err := a.f.sandbox.Command(rules, append([]string{program}, d.Command[1:]...)...)
	if a.exposed = errors.Is(err, sandbox.ErrNone); a.exposed {
		cmd, err = exec.Command(program, d.Command[1:]...), nil
		cmd.Dir, cmd.Env = folder, process.Environment(rules.Env...)
	}
	return cmd, err
}

// run keeps the process until it ends or a.life does. It calls started once the agent can be spoken to.
func (a *agent) run(folder, space string, started func()) error {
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
	started()

	select {
	case err = <-read:
	case <-a.life.Done():
	case <-tree.Done():
		select {
		case err = <-read:
		case <-time.After(time.Second): // something that it started holds its output open
		}
	}
	_ = stdin.Close() // which asks it to end
	tree.Stop(time.Second)
	a.end(fmt.Errorf("%s ended: %w.%s", a.driver.Name, cmp.Or(err, tree.Wait(), errors.New("exit status 0")), a.lastWords()))
	_ = stdout.Close()
	pumps.Wait()
	return nil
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
	if a.noise == "" {
		a.noise = text.Line(string(noise), 100)
	}
}

func (a *agent) lastWords() string {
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
			a.driver.Name, method, limit, strings.Join(a.driver.Command, " "), a.lastWords())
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

// errCannotLoad is in the error of a session that an agent has lost, or never kept.
var errCannotLoad = errors.New("cannot load the session")

// open greets the agent, then loads the session or, if it has no id, makes it.
func (a *agent) open(ctx context.Context, s session) error {
	var hello struct {
		ProtocolVersion   int
		AuthMethods       []struct{ ID string }
		AgentCapabilities struct {
			LoadSession         bool
			SessionCapabilities struct{ Resume, Close *struct{} }
		}
	}
	if err := a.request(ctx, "initialize", object{
		"protocolVersion": 1, "clientCapabilities": object{}, "clientInfo": object{"name": "claw", "version": a.f.version},
	}, &hello); err != nil {
		return err
	}
	if hello.ProtocolVersion != 1 {
		return failure("%s speaks version %d of ACP, and Claw version 1. Install a release of it that does too.", a.driver.Name, hello.ProtocolVersion)
	}
	can := hello.AgentCapabilities
	if a.closes = can.SessionCapabilities.Close != nil; can.SessionCapabilities.Resume != nil {
		a.reopen = "session/resume"
	} else if can.LoadSession {
		a.reopen = "session/load"
	}
	if slices.Contains(hello.AuthMethods, struct{ ID string }{a.driver.Auth}) {
		// An agent that refuses may still have a key, and says so next if it has not.
		_ = a.request(ctx, "authenticate", object{"methodId": a.driver.Auth}, nil)
	}

	method, params := "session/new", object{"cwd": s.folder, "mcpServers": []any{}}
	if s.id != "" {
		if a.reopen == "" {
			return fmt.Errorf("%s %w %s: it keeps none", a.driver.Name, errCannotLoad, s.id)
		}
		method, params["sessionId"] = a.reopen, s.id
	}
	var opened struct {
		SessionID string
		offer
	}
	err := a.request(ctx, method, params, &opened)
	if refusal, refused := errors.AsType[*rpcError](err); refused && s.id != "" {
		return fmt.Errorf("%s %w %s: %w", a.driver.Name, errCannotLoad, s.id, refusal)
	} else if err != nil {
		return err
	}
	if a.id = text.Clean(cmp.Or(s.id, opened.SessionID)); a.id == "" {
		return failure("%s gave its session no id.", a.driver.Name)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, mode := range a.driver.Modes {
		a.settings.mode.choices = append(a.settings.mode.choices, choice{id: mode})
	}
	a.settings.take(opened.offer)
	return nil
}
