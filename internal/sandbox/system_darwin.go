package sandbox

import (
	"fmt"
	"os/exec"
	"slices"
)

const advice = "make sure that /usr/bin/sandbox-exec runs, which it does not inside another sandbox"

func backends() []backend { return []backend{{"seatbelt", seatbelt}} }

func systemPaths() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/opt/homebrew", "/opt/local", "/nix/store",
		"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app", "/private/var/select", "/private/var/db/dyld",
		"/private/var/db/timezone", "/private/etc/ssl", "/private/etc/hosts",
	}
}

func networkPaths() []string { return []string{"/private/var/run/resolv.conf"} }

const (
	strictProfile = `(version 1) (deny default)
(allow process-exec process-fork file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read) (deny sysctl-read (sysctl-name-prefix "kern.proc"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
`
	networkProfile = `(allow system-socket) (allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
`
	looseProfile = `(version 1) (allow default)
(deny signal process-info*) (allow signal process-info* (target same-sandbox))
`
)

// seatbelt writes a profile, in which the last rule that matches holds. Paths are parameters, so they need no quoting.
func seatbelt(p plan, argv []string) (*exec.Cmd, error) {
	profile := strictProfile
	if p.loose {
		profile = looseProfile
	} else if p.network {
		profile += networkProfile
	}
	var args []string
	for i, m := range p.mounts {
		rule := [...]string{
			readable: "allow file-read* file-read-data file-map-executable",
			writable: "allow file-read* file-read-data file-map-executable file-write*",
			hidden:   "deny file-read-data file-write*",
		}[m.access]
		profile += fmt.Sprintf("(%s (subpath (param \"P%d\")))\n", rule, i)
		args = append(args, "-D", fmt.Sprintf("P%d=%s", i, m.real))
	}
	return exec.Command("/usr/bin/sandbox-exec", slices.Concat(args, []string{"-p", profile, "--"}, argv)...), nil
}
