package process

import (
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// startTied starts cmd in a job, which Windows kills when its only handle, the gateway's, closes.
func startTied(cmd *exec.Cmd, _ bool) (kill func(), err error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	kill = sync.OnceFunc(func() { _ = windows.CloseHandle(job) })
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, err
	}
	_ = cmd.Process.WithHandle(func(child uintptr) { err = windows.AssignProcessToJobObject(job, windows.Handle(child)) })
	if err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		kill()
		return nil, err
	}
	return kill, nil
}
