package sandbox

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const advice = "install bubblewrap (apt install bubblewrap), or use Linux 6.2 or later with Landlock"

func backends() []backend { return []backend{{"bubblewrap", bubblewrap}, {"landlock", landlock}} }

// systemPaths are the programs, and those settings that they need and that hold no secret.
func systemPaths() []string {
	java, _ := filepath.Glob("/etc/java*") // the pattern is well formed
	return append(java,
		"/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/run/current-system/sw", "/home/linuxbrew/.linuxbrew",
		"/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/localtime", "/etc/hosts", "/etc/fonts", "/etc/ssl/openssl.cnf")
}

// networkPaths are the settings that only a program with a network needs. Each mount makes a command slower to start.
func networkPaths() []string {
	return []string{
		"/etc/resolv.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust", "/etc/ca-certificates/extracted",
	}
}

// firstExtraFile is the descriptor that a child knows the first of exec.Cmd.ExtraFiles by.
const firstExtraFile = 3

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
	var pinned []*os.File
	bind := func(option, real string) {
		if file, err := pin(real); err == nil { // else it stays closed
			args, pinned = append(args, option, strconv.Itoa(firstExtraFile+len(pinned)), real), append(pinned, file)
		}
	}
	empty := []string{"/"} // the folders that are made up
	for i, m := range p.mounts {
		visible := plan{mounts: p.mounts[:i]}.shows(m.real)
		switch {
		case m.access == hidden && visible && isFile(m.real):
			args = append(args, "--ro-bind", os.DevNull, m.real)
		case m.access == hidden && visible:
			args, empty = append(args, "--tmpfs", m.real), append(empty, m.real)
		case m.access == writable && p.loose && m.real == "/":
			args = append(args, "--dev-bind", "/", "/")
		case m.access == writable:
			bind("--bind-fd", m.real)
		case m.access == readable && !visible:
			bind("--ro-bind-fd", m.real)
		}
	}
	links := p.links()
	for _, name := range slices.Sorted(maps.Keys(links)) {
		args = append(args, "--symlink", links[name], name)
	}
	args = append(args, "--proc", "/proc")
	if !p.loose {
		args = append(args, "--dev", "/dev")
		for _, dir := range slices.DeleteFunc(empty, p.shows) { // so that a write there fails, and does not vanish
			args = append(args, "--remount-ro", dir)
		}
	}
	if p.dir != "" {
		args = append(args, "--chdir", p.dir)
	}
	cmd := exec.Command("bwrap", append(append(args, "--"), argv...)...)
	cmd.ExtraFiles = pinned
	return cmd, cmd.Err
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// links gives the target of each link that must be made inside, for every mount to be found there by its known name.
func (p plan) links() map[string]string {
	links := map[string]string{}
	for _, m := range slices.SortedFunc(slices.Values(p.mounts), func(a, b mount) int { return len(a.path) - len(b.path) }) {
		if m.path == m.real || m.access == hidden {
			continue
		}
		at := "/"
		for part := range strings.SplitSeq(m.path, "/") {
			if at = filepath.Join(at, part); links[at] != "" {
				at = links[at]
			} else if p.shows(at) { // it is as it is outside
				at, _ = filepath.EvalSymlinks(at)
			}
		}
		if at != m.real && filepath.IsAbs(at) {
			links[at] = m.real
		}
	}
	return links
}
