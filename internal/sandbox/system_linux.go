package sandbox

import (
	"os/exec"
	"path/filepath"
	"slices"
)

const advice = "install bubblewrap (apt install bubblewrap), or use Linux 6.2 or later with Landlock"

func backends() []backend { return []backend{{"bubblewrap", bubblewrap}, {"landlock", landlock}} }

// systemPaths are the programs, and those settings that they need and that hold no secret.
func systemPaths() (paths []string) {
	for _, pattern := range []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/run/current-system/sw", "/home/linuxbrew/.linuxbrew",
		"/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/localtime", "/etc/hosts", "/etc/resolv.conf",
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust",
		"/etc/ca-certificates/extracted", "/etc/fonts", "/etc/java*",
	} {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		paths = append(paths, found...)
	}
	return paths
}

// bubblewrap builds a file system that holds only the plan's mounts. It needs no --new-session,
// since package process has left the terminal behind.
func bubblewrap(p plan, argv []string) (*exec.Cmd, error) {
	args := []string{"--die-with-parent", "--unshare-pid", "--cap-drop", "ALL"}
	if !p.loose {
		args = append(args, "--unshare-user-try", "--unshare-ipc", "--tmpfs", "/tmp")
	}
	if !p.network {
		args = append(args, "--unshare-net")
	}
	for i, m := range p.mounts {
		there := plan{mounts: p.mounts[:i]}.shows(m.real)
		switch {
		case m.access == hidden && there:
			args = append(args, "--tmpfs", m.real)
		case m.access == writable && p.loose:
			args = append(args, "--dev-bind", m.real, m.real)
		case m.access == writable:
			args = append(args, "--bind", m.real, m.real)
		case m.access == readable && !there:
			args = append(args, "--ro-bind", m.real, m.real)
		}
		// A name that is a link is made again, unless it comes with a folder above it.
		if m.path != m.real && m.access != hidden && !slices.ContainsFunc(p.mounts[:i], func(other mount) bool { return other.path == m.path }) &&
			!slices.ContainsFunc(p.mounts, func(above mount) bool { return above.access != hidden && within(above.path, filepath.Dir(m.path)) }) {
			args = append(args, "--symlink", m.real, m.path)
		}
	}
	if args = append(args, "--proc", "/proc"); !p.loose {
		args = append(args, "--dev", "/dev")
	}
	if !p.shows("/") { // so that a write outside the workspace fails, and does not vanish
		args = append(args, "--remount-ro", "/")
	}
	if p.dir != "" {
		args = append(args, "--chdir", p.dir)
	}
	cmd := exec.Command("bwrap", append(append(args, "--"), argv...)...)
	return cmd, cmd.Err
}
