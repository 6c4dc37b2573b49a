package sandbox

import (
	"path/filepath"
	"slices"
	"strings"
)

// A linkCheck finds the mounts whose path a confined program may have replaced
// with a link, so that its next run is shown a folder of its own choice.
type linkCheck struct {
	own, asked []mount
	workspaces string
}

// diverted reports whether a mount leads somewhere that its name does not vouch for.
func (c linkCheck) diverted(m mount) bool {
	if m.path == m.real {
		return false
	}
	if slices.ContainsFunc(c.own, func(o mount) bool { return within(o.real, m.real) }) {
		namedAsSuch := slices.ContainsFunc(c.own, func(o mount) bool {
			rest, ok := o.below(m.path)
			return ok && filepath.Join(o.real, rest) == m.real
		})
		return !namedAsSuch && !c.staysInWorkspace(m)
	}
	parent := c.parent(m)
	return parent.access == writable && !within(parent.real, m.real)
}

// staysInWorkspace reports whether a mount is named in a workspace, and leads into the same one.
func (c linkCheck) staysInWorkspace(m mount) bool {
	for _, all := range resolve(hidden, c.workspaces) {
		if rest, ok := all.below(m.path); ok {
			space, _, _ := strings.Cut(rest, "/")
			return within(filepath.Join(all.real, space), m.real)
		}
	}
	return false
}

// parent is the innermost folder above a mount's name that is writable or Claw's own, or else the zero mount.
func (c linkCheck) parent(m mount) (parent mount) {
	for _, above := range slices.Concat(c.asked, c.own) {
		if rest, ok := above.below(m.path); ok && rest != "" && above.access != readable && len(above.path) >= len(parent.path) {
			parent = above
		}
	}
	return parent
}

// below returns the rest of a path that begins with either of the mount's names.
func (m mount) below(path string) (rest string, ok bool) {
	for _, dir := range []string{m.path, m.real} {
		if within(dir, path) {
			return strings.TrimPrefix(path[len(dir):], "/"), true
		}
	}
	return "", false
}
