package disk

import (
	"os"
	"syscall"
)

// SyncData puts a file's content on the disk. It does not wait for the time of its last change, as Sync does.
func SyncData(file *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(file.Fd())))
}
