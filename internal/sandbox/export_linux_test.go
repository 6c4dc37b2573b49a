package sandbox

import "os/exec"

// UseUnscopedLandlock makes the sandbox work as it does on Linux 6.2 to 6.11.
func (s *Sandbox) UseUnscopedLandlock() {
	s.backend = func() (backend, error) {
		return backend{"landlock", func(p plan, argv []string) (*exec.Cmd, error) { return confine(p, argv, false) }}, nil
	}
}
