// Package sandbox has the operating system confine a program: with bubblewrap
// on Linux, else with Landlock and seccomp, and with Seatbelt on macOS.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/config"
	"claw/internal/process"
	"claw/internal/text"
)

// ErrNone is in the error of a computer on which no sandbox works.
var ErrNone = errors.New("no sandbox works on this computer")

// Rules say what a program may reach. Claw's own folders are hidden, except for the parts that are named.
// A path counts for nothing if a link leads it to another part of them, or out of a writable folder.
type Rules struct {
	Dir         string // where it starts; writable
	Read, Write []string
	Hide        []string // folders inside those
	Network     bool
	Env         []string // NAME=value, besides the harmless few
	// Loose leaves everything else as it is outside, the network too. Only Claw's folders and other processes are hidden.
	Loose bool
}

// A Sandbox confines programs. It finds out how at its first use.
type Sandbox struct {
	config  *config.Config
	system  func() []mount
	backend func() (backend, error)
}

type backend struct {
	name    string
	command func(p plan, argv []string) (*exec.Cmd, error)
}

// New returns the sandbox of a gateway.
func New(cfg *config.Config) *Sandbox {
	s := &Sandbox{config: cfg, system: sync.OnceValue(systemMounts)}
	s.backend = sync.OnceValues(func() (backend, error) { return s.probe(cfg.Shell.Sandbox) })
	return s
}

// Kind names the sandbox that works here. Its error says why none does, and how to get one.
func (s *Sandbox) Kind() (string, error) {
	b, err := s.backend()
	return b.name, err
}

func (s *Sandbox) probe(wanted string) (backend, error) {
	var problems strings.Builder
	for _, b := range backends() {
		if wanted != "auto" && wanted != "" && wanted != b.name {
			continue
		}
		err := s.try(b)
		if err == nil {
			return b, nil
		}
		fmt.Fprintf(&problems, " (%s: %v)", b.name, err)
	}
	return backend{}, fmt.Errorf("%w%s; %s, then restart Claw", ErrNone, &problems, advice)
}

func (s *Sandbox) try(b backend) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd, err := b.command(s.plan(Rules{}), []string{"/bin/sh", "-c", ":"})
	if err != nil {
		return err
	}
	said := &process.Output{Limit: 400}
	cmd.Stderr = said
	if err := process.Run(ctx, cmd); err != nil {
		return fmt.Errorf("%w: %s", err, text.Line(said.String(), 200))
	}
	return nil
}

// Command prepares a confined program, to be started by package process.
func (s *Sandbox) Command(rules Rules, argv ...string) (*exec.Cmd, error) {
	b, err := s.backend()
	if err != nil {
		return nil, err
	}
	view := s.View(rules)
	if rules.Dir != "" && !view.plan.hasDir() {
		return nil, fmt.Errorf("%s is a link to a folder that the sandbox keeps closed, or is gone", rules.Dir)
	}
	cmd, err := b.command(view.plan, argv)
	if err != nil {
		return nil, err
	}
	var own []string
	if !rules.Loose {
		own = []string{"PATH=" + strings.Join(view.Path, ":"), "HOME=" + rules.Dir}
		if b.name == "bubblewrap" {
			own = append(own, "TMPDIR=/tmp")
		} else { // the others have no /tmp, and git stops at a file that it sees and cannot read
			own = append(own, "TMPDIR="+rules.Dir, "GIT_CONFIG_NOSYSTEM=1")
		}
	}
	cmd.Dir, cmd.Env = rules.Dir, process.Environment(append(own, rules.Env...)...)
	return cmd, nil
}

// A View is the programs that some Rules leave in reach.
type View struct {
	Path []string // the folders of its PATH
	plan plan
}

// View looks at this computer as a program under the rules would.
func (s *Sandbox) View(rules Rules) View {
	v := View{plan: s.plan(rules)}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/bin", "/usr/bin", "/bin") {
		if v.plan.reaches(dir) && !slices.Contains(v.Path, dir) {
			v.Path = append(v.Path, dir)
		}
	}
	return v
}

// Find returns the path of a program on the sandbox's PATH, or "".
func (v View) Find(program string) string {
	for _, dir := range v.Path {
		path := filepath.Join(dir, filepath.Base(program))
		if _, err := exec.LookPath(path); err == nil && v.plan.reaches(path) {
			return path
		}
	}
	return ""
}
