//go:build unix

package process

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

// watch reads a process group's id, and kills the group when its input ends. Only the gateway holds that
// pipe, so this happens however the gateway ends. Those who have left the group are found by their mark, on Linux.
// One look is not enough: a process shows no environment while it starts another program, and may fork before it is killed.
const watch = `read group || exit; read nothing; kill -s KILL -- "-$group"
[ -n "$1" ] || exit
sweep() {
	set -- $(grep -lsF "$1" /proc/[0-9]*/environ)
	for found; do found=${found%/*}; kill -s KILL "${found##*/}"; done
	[ $# -gt 0 ]
}
sweep "$1"; while sleep 1 && sweep "$1"; do :; done`

// withholdInherited keeps from all children what the gateway's own parent left open, such as a file of secrets.
// What Go opens is kept from them anyway.
var withholdInherited = sync.OnceFunc(func() {
	open, _ := filepath.Glob("/dev/fd/*") // the pattern is well formed
	for _, path := range open {
		if fd, _ := strconv.Atoi(filepath.Base(path)); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
})

// startTied starts cmd in a session of its own, away from the terminal, with a watcher beside it.
func startTied(cmd *exec.Cmd, marked bool) (kill func(), err error) {
	withholdInherited()
	var mark string
	if marked {
		mark = "CLAW_TREE=" + rand.Text()
		cmd.Env = append(slices.Clip(cmd.Env), mark)
	}
	watcher := exec.Command("/bin/sh", "-c", watch, "sh", mark)
	watcher.Env, watcher.Dir, watcher.SysProcAttr = Environment(), "/", &syscall.SysProcAttr{Setsid: true}
	toWatcher, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return nil, err
	}
	dismiss := func() {
		_ = toWatcher.Close()
		_ = watcher.Wait()
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		dismiss()
		return nil, err
	}
	_, _ = fmt.Fprintln(toWatcher, cmd.Process.Pid) // an empty pipe has room
	return sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // all of it may have ended
		go dismiss()
	}), nil
}
