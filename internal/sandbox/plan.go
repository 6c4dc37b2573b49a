package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"claw/internal/config"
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
	p, own := plan{dir: rules.Dir, network: rules.Network || rules.Loose, loose: rules.Loose}, ownMounts(s.config)
	base := resolve(writable, "/")
	if !rules.Loose {
		base = slices.Concat(s.system(), resolve(readable, s.config.Shell.Programs...))
	}
	if rules.Network && !rules.Loose {
		base = append(base, resolve(readable, networkPaths()...)...)
	}
	p.mounts = slices.Concat(base, resolve(readable, rules.Read...), resolve(writable, rules.Write...), resolve(writable, rules.Dir), resolve(hidden, rules.Hide...))
	// A part of Claw's folders must be named as such: a program may have replaced a granted folder with a link.
	p.mounts = slices.DeleteFunc(p.mounts, func(m mount) bool {
		leadsIn := slices.ContainsFunc(own, func(o mount) bool { return within(o.real, m.real) })
		return leadsIn && !slices.ContainsFunc(own, func(o mount) bool { return within(o.path, m.path) || within(o.real, m.path) })
	})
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
