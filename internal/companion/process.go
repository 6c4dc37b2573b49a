package companion

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/yamux"

	"claw/internal/clock"
	"claw/internal/text"
)

// linkFlag is the only argument with which claw starts a companion.
const linkFlag = "--companion"

// grace is how long a companion may tidy up once its pipe has closed.
const grace = 3 * time.Second

// ErrNotInstalled is the error for a companion that cannot be found.
var ErrNotInstalled = errors.New("is neither beside claw nor on PATH")

// Find returns the path of a companion: beside this program, or else on PATH.
func Find(name string) (string, error) {
	self, _ := os.Executable() // without it, PATH is left
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w; `go install ./cmd/...` installs it", name, ErrNotInstalled)
}

// Run starts a companion and runs a session with it. It returns once both have ended:
// with the companion's last words if it died, and otherwise with the session's error.
// What the companion writes to standard error goes to the log.
func Run(ctx context.Context, name string, session Session) error {
	path, err := Find(name)
	if err != nil {
		return err
	}
	cmd := exec.Command(path, linkFlag)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, logErr := cmd.StderrPipe()
	if err := cmp.Or(inErr, outErr, logErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start %s: %w", name, err)
	}
	lastWords := make(chan string, 1)
	go func() { lastWords <- relayLog(name, stderr) }()

	link := newLink(pipe{stdout, stdin}, yamux.Client)
	err = session(link.while(ctx), link)
	died := link.streams.IsClosed()
	_ = link.streams.Close() // which asks the companion to end
	defer time.AfterFunc(2*grace, func() { _ = cmd.Process.Kill() }).Stop()
	said := <-lastWords
	_ = cmd.Wait() // ProcessState tells
	if died && ctx.Err() == nil {
		return fmt.Errorf("%s ended (%v): %s", name, cmd.ProcessState, cmp.Or(said, "it gave no reason"))
	}
	return err
}

// relayLog logs each line until the end, and returns the last.
func relayLog(name string, log io.Reader) (last string) {
	for lines := bufio.NewReader(log); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return last
		}
		last = text.Line(string(line), 500)
		slog.Warn(last, "from", name)
	}
}

// Keep is Run, again and again until ctx ends. It tells down why each run ended, then waits:
// a quarter of a second at first, and up to half a minute while runs keep ending early.
// A channel needs only Run, since the gateway does the same for it.
func Keep(ctx context.Context, name string, session Session, down func(error)) {
	const longestWait = 30 * time.Second
	for failures := 1; ; failures++ {
		began := time.Now()
		err := Run(ctx, name, session)
		if ctx.Err() != nil {
			return
		}
		down(cmp.Or(err, errors.New(name+" ended")))
		if time.Since(began) > 2*longestWait {
			failures = 1
		}
		if !clock.Sleep(ctx, clock.Backoff(failures, longestWait)) {
			return
		}
	}
}

// Started reports whether claw started this program as its companion.
func Started() bool { return slices.Equal(os.Args[1:], []string{linkFlag}) }

// Main is a companion's main function. It runs the session and exits, at the
// latest a few seconds after the pipe has closed. Log to standard error, and only what deserves a warning.
func Main(session Session) {
	if !Started() {
		fmt.Fprintln(os.Stderr, filepath.Base(os.Args[0]), "is started by claw, when config.toml asks for it.")
		os.Exit(2)
	}
	signal.Ignore(os.Interrupt) // Ctrl-C reaches both programs, and claw still has replies to send
	link := newLink(pipe{os.Stdin, os.Stdout}, yamux.Server)
	os.Stdout = os.Stderr // a library's print must not get into the pipe

	// The link is left to close with the process, so that claw hears of the end after its reason.
	ctx := link.while(context.Background())
	context.AfterFunc(ctx, func() {
		time.Sleep(grace)
		os.Exit(1)
	})
	if err := session(ctx, link); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type pipe struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipe) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }
