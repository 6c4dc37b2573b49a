package sandbox

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	allow  = unix.SECCOMP_RET_ALLOW
	refuse = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	ignore = unix.SECCOMP_RET_ERRNO // the call does nothing, and succeeds
	absent = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	// Offsets in the kernel's description of a call.
	callNumber, callArch, callArguments = 0, 4, 16
)

type filter []unix.SockFilter

func (f *filter) load(offset uint32) {
	*f = append(*f, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

func (f *filter) answer(verdict uint32) {
	*f = append(*f, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: verdict})
}

// when runs the instructions that then adds, if the loaded word is value.
func (f *filter) when(value uint32, then func()) {
	at := len(*f)
	*f = append(*f, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value})
	then()
	(*f)[at].Jf = uint8(len(*f) - at - 1)
}

func (f *filter) each(verdict uint32, values ...uint32) {
	for _, value := range values {
		f.when(value, func() { f.answer(verdict) })
	}
}

// only refuses a call unless one of its arguments has one of some values.
func (f *filter) only(call, argument uint32, values ...uint32) {
	f.when(call, func() {
		f.load(callArguments + 8*argument)
		f.each(allow, values...)
		f.answer(refuse)
	})
}

// never stops a call if one of its arguments has one of some values.
func (f *filter) never(verdict, call, argument uint32, values ...uint32) {
	f.when(call, func() {
		f.load(callArguments + 8*argument)
		f.each(verdict, values...)
		f.answer(allow)
	})
}

// restrictCalls closes what Landlock leaves open: sockets, leaving the process group,
// and changing files' modes or other processes' limits.
func (c *confinement) restrictCalls() error {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return errors.New("there is no seccomp filter for " + runtime.GOARCH)
	}
	if c.Loose {
		return nil
	}
	var f filter
	f.load(callArch)
	f.when(arch, func() {
		f.load(callNumber)
		// The calls from setxattrat on are newer than this list. Those of x32 lie above them too.
		f = append(f, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: unix.SYS_SETXATTRAT, Jf: 1})
		f.answer(absent)
		f.each(absent, unix.SYS_IO_URING_SETUP)
		f.each(ignore, unix.SYS_SETSID, unix.SYS_SETPGID, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT)
		f.each(refuse, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_UNSHARE,
			unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR)
		if runtime.GOARCH == "amd64" {
			const chmod, chown, lchown, shmat, semop, msgsnd, msgrcv = 90, 92, 94, 30, 65, 69, 70
			f.each(ignore, chmod, chown, lchown)
			f.each(refuse, shmat, semop, msgsnd, msgrcv)
		} else {
			const shmat, semop, msgsnd, msgrcv = 196, 193, 189, 188
			f.each(refuse, shmat, semop, msgsnd, msgrcv)
		}
		f.only(unix.SYS_PRLIMIT64, 0, 0)
		f.only(unix.SYS_SCHED_SETSCHEDULER, 0, 0)
		f.each(ignore, unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET, unix.SYS_SCHED_SETATTR)
		// A pair of datagram sockets could be pointed at any other.
		const flags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
		f.only(unix.SYS_SOCKETPAIR, 1, unix.SOCK_STREAM, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, unix.SOCK_STREAM|flags, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC)
		if c.Scoped { // timeout(1) believes that it has a group of its own, and would end the whole command
			f.never(ignore, unix.SYS_KILL, 0, 0)
		} else { // no signal can then be sent, except to the whole tree
			const fiosetown = 0x8901
			f.only(unix.SYS_KILL, 0, 0)
			f.each(refuse, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PIDFD_SEND_SIGNAL)
			f.never(refuse, unix.SYS_FCNTL, 1, unix.F_SETOWN, unix.F_SETOWN_EX)
			f.never(refuse, unix.SYS_IOCTL, 1, fiosetown, unix.SIOCSPGRP)
		}
		if c.Network {
			f.only(unix.SYS_SOCKET, 0, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
		} else {
			f.each(refuse, unix.SYS_SOCKET)
		}
		f.answer(allow)
	})
	f.answer(unix.SECCOMP_RET_KILL_PROCESS)
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
