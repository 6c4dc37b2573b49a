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
	hidden   []string
	programs func() []string
	backend  func() (backend, error)
}

type backend struct {
	name    string
	command func(p plan, argv []string) (*exec.Cmd, error)
}

// A plan is Rules with every path resolved. Where two mounts overlap, the later one holds.
type plan struct {
	dir            string
	mounts         []mount
	network, loose bool
}

type mount struct {
	path, real string // as it is known, and without links
	access     access
}

type access int

const (
	readable access = iota
	writable
	hidden
)

// New returns the sandbox of a gateway.
func New(cfg *config.Config) *Sandbox {
	s := &Sandbox{
		hidden:   slices.Compact([]string{cfg.Home, cfg.Files()}),
		programs: sync.OnceValue(func() []string { return slices.Concat(systemPaths(), cfg.Shell.Programs) }),
	}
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
	cmd, err := b.command(view.plan, argv)
	if err != nil {
		return nil, err
	}
	var own []string
	if !rules.Loose {
		own = []string{"PATH=" + strings.Join(view.Path, ":"), "HOME=" + rules.Dir, "TMPDIR=/tmp"}
		if b.name != "bubblewrap" { // the others have no /tmp, and git stops at a file that it sees and cannot read
			own = append(own, "TMPDIR="+rules.Dir, "GIT_CONFIG_NOSYSTEM=1")
		}
	}
	cmd.Dir, cmd.Env = rules.Dir, process.Environment(append(own, rules.Env...)...)
	return cmd, nil
}

func (s *Sandbox) plan(rules Rules) plan {
	p := plan{dir: rules.Dir, network: rules.Network || rules.Loose, loose: rules.Loose}
	var own []mount
	add := func(access access, paths ...string) {
		for _, path := range paths {
			real, err := filepath.EvalSymlinks(path)
			if err != nil || !filepath.IsAbs(path) {
				continue
			}
			// A part of Claw's folders must be named as such: a program may have replaced a granted folder with a link.
			leadsIn := slices.ContainsFunc(own, func(m mount) bool { return within(m.real, real) })
			if !leadsIn || slices.ContainsFunc(own, func(m mount) bool { return within(m.path, path) || within(m.real, path) }) {
				p.mounts = append(p.mounts, mount{filepath.Clean(path), real, access})
			}
		}
	}
	add(hidden, s.hidden...)
	own, p.mounts = p.mounts, nil
	if rules.Loose {
		add(writable, "/")
	} else {
		add(readable, s.programs()...)
	}
	add(readable, rules.Read...)
	add(writable, append(slices.Clip(rules.Write), rules.Dir)...)
	add(hidden, rules.Hide...)
	p.mounts = append(p.mounts, own...)
	slices.SortStableFunc(p.mounts, func(a, b mount) int { return len(a.real) - len(b.real) })
	return p
}

// within reports whether path is dir or lies below it.
func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// shows reports whether a path without links can be read inside.
func (p plan) shows(real string) bool {
	for _, m := range slices.Backward(p.mounts) {
		if within(m.real, real) {
			return m.access != hidden
		}
	}
	return false
}

// reaches reports whether a path, and what it leads to, can be read inside.
func (p plan) reaches(path string) bool {
	if !slices.ContainsFunc(p.mounts, func(m mount) bool { return within(m.path, path) }) {
		return false
	}
	real, err := filepath.EvalSymlinks(path)
	return err == nil && p.shows(real)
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
