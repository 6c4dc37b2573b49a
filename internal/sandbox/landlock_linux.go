package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"claw/internal/process"
)

const (
	confineJob = "confine"
	leastABI   = 3 // Linux 6.2, the first to guard truncation
	scopedABI  = 6 // Linux 6.12, the first to stop signals to processes outside

	allRights   = ll.AccessFSTruncate<<1 - 1
	readRights  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	writeRights = allRights &^ (ll.AccessFSMakeChar | ll.AccessFSMakeBlock)
	fileRights  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
)

// A confinement is what the helper puts on itself before it becomes the program.
type confinement struct {
	Rights         map[string]uint64
	Network, Loose bool
	Scoped         bool // Landlock itself keeps signals inside
}

func landlock(p plan, argv []string) (*exec.Cmd, error) {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil || abi < leastABI {
		return nil, errors.New("this kernel has none, or too old a version")
	}
	return confine(p, argv, abi >= scopedABI)
}

func confine(p plan, argv []string, scoped bool) (*exec.Cmd, error) {
	c := confinement{Rights: map[string]uint64{}, Network: p.network, Loose: p.loose, Scoped: scoped}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		c.Rights[device] = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
	}
	for _, facts := range []string{"/proc/cpuinfo", "/proc/meminfo", "/proc/loadavg", "/proc/uptime", "/sys/devices/system/cpu"} {
		c.Rights[facts] = readRights
	}
	for _, m := range p.mounts {
		switch m.access {
		case readable:
			c.grant(p, m.real, readRights)
		case writable:
			c.grant(p, m.real, writeRights)
		}
	}
	encoded, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return process.Helper(confineJob, append([]string{string(encoded)}, argv...)...)
}

// grant gives rights below a path. Landlock cannot take any back, so a folder that holds a hidden one is granted entry by entry.
func (c *confinement) grant(p plan, path string, rights uint64) {
	if !p.shows(path) {
		return
	}
	if !slices.ContainsFunc(p.mounts, func(m mount) bool { return m.access == hidden && within(path, m.real) && !p.shows(m.real) }) {
		c.Rights[path] |= rights
		return
	}
	entries, _ := os.ReadDir(path) // what cannot be listed stays closed
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			c.grant(p, filepath.Join(path, entry.Name()), rights)
		}
	}
}

// ServeHelper confines this process and turns it into another program, if it was started for that.
func ServeHelper() {
	process.Serve(confineJob, func(args []string) error {
		var c confinement
		if len(args) < 2 || json.Unmarshal([]byte(args[0]), &c) != nil {
			return errors.New("no program to confine")
		}
		program, err := exec.LookPath(args[1])
		if err != nil {
			return err
		}
		runtime.LockOSThread() // the limits are this thread's, and exec keeps only this thread
		var none [2]unix.CapUserData
		if err := cmp.Or(
			unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
			c.restrictFiles(),
			unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
			c.restrictCalls(),
		); err != nil {
			return fmt.Errorf("confining the program: %w", err)
		}
		return unix.Exec(program, args[1:], os.Environ())
	})
}

func (c *confinement) restrictFiles() error {
	handled := ll.RulesetAttr{HandledAccessFS: allRights}
	if c.Scoped {
		handled.Scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	ruleset, err := ll.LandlockCreateRuleset(&handled, 0)
	if err != nil {
		return err
	}
	for path, rights := range c.Rights {
		file, err := pin(path)
		if err != nil {
			continue
		}
		if info, err := file.Stat(); err != nil || !info.IsDir() {
			rights &= fileRights
		}
		_ = ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: int(file.Fd())}, 0) // it then stays closed
		_ = file.Close()
	}
	return ll.LandlockRestrictSelf(ruleset, 0)
}
