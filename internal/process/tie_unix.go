//go:build unix

package process

import (
	"fmt"
	"os/exec"
	"sync"
	"syscall"
)

// watch reads a process group's id, and kills the group when its input ends. Only the
// gateway holds that pipe, so this happens however the gateway ends.
const watch = `read group && { read nothing; kill -s KILL -- "-$group"; }`

// startTied starts cmd in a session of its own, away from the terminal, with a watcher beside it.
func startTied(cmd *exec.Cmd) (kill func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", watch)
	watcher.Env, watcher.Dir, watcher.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	leash, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return nil, err
	}
	dismiss := func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		dismiss()
		return nil, err
	}
	_, _ = fmt.Fprintln(leash, cmd.Process.Pid) // an empty pipe has room
	return sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // all of it may have ended
		go dismiss()
	}), nil
}
