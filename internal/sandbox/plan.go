package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"claw/internal/config"
	"claw/internal/workspace"
)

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

// resolve leaves out the paths that lead nowhere.
func resolve(access access, paths ...string) (mounts []mount) {
	for _, path := range paths {
		if real, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			mounts = append(mounts, mount{filepath.Clean(path), real, access})
		}
	}
	return mounts
}

// systemMounts are the system's programs, less the private folders that may lie among them:
// the home folder of Claw's account, and the databases of Homebrew's services.
func systemMounts() []mount {
	programs := plan{mounts: resolve(readable, systemPaths()...)}
	private := resolve(hidden, os.Getenv("HOME"), "/usr/local/var", "/opt/homebrew/var", "/home/linuxbrew/.linuxbrew/var")
	return append(slices.DeleteFunc(private, func(m mount) bool { return !programs.shows(m.real) }), programs.mounts...)
}

// ownMounts are Claw's folders, and what has been moved out of them and linked back.
func ownMounts(cfg *config.Config) (own []mount) {
	for _, dir := range slices.Compact([]string{cfg.Home, cfg.Files()}) {
		own = append(own, resolve(hidden, dir)...)
		for _, name := range []string{"config.toml", config.SavedName, "credentials.json", "claw.db", "workspaces", "whatsapp", "a2a.key"} {
			if _, err := os.Readlink(filepath.Join(dir, name)); err != nil {
				continue
			}
			for _, m := range resolve(hidden, filepath.Join(dir, name)) {
				own = append(append(own, m), resolve(hidden, m.real+"-wal", m.real+"-shm")...)
			}
		}
	}
	return own
}

func (s *Sandbox) plan(rules Rules) plan {
	p := plan{dir: rules.Dir, network: rules.Network || rules.Loose, loose: rules.Loose}
	var system, programs []mount
	if rules.Loose {
		system = resolve(writable, "/")
	} else {
		system, programs = s.system(), resolve(readable, s.config.Shell.Programs...)
	}
	if rules.Network && !rules.Loose {
		programs = append(resolve(readable, networkPaths()...), programs...)
	}
	own := ownMounts(s.config)
	asked := slices.Concat(programs, resolve(readable, rules.Read...), resolve(writable, rules.Write...), resolve(writable, rules.Dir))
	check := linkCheck{own: own, asked: asked, workspaces: workspace.New(s.config).Top}
	granted := slices.DeleteFunc(slices.Clone(asked), check.diverted)

	p.mounts = slices.Concat(system, granted, resolve(hidden, rules.Hide...), own)
	slices.SortStableFunc(p.mounts, func(a, b mount) int { return len(a.real) - len(b.real) })
	return p
}

// hasDir reports whether the folder to start in is among the mounts.
func (p plan) hasDir() bool {
	return slices.ContainsFunc(p.mounts, func(m mount) bool { return m.path == filepath.Clean(p.dir) && m.access == writable })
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
