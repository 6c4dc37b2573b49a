package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// A Volume is a file system of a test's own, whose power can be cut.
type Volume struct {
	t          testing.TB
	image, dir string
}

// NewVolume mounts an empty ext4 image on a folder. That needs root and a loop device; without them the test is skipped, except in CI.
func NewVolume(t testing.TB, dir string) *Volume {
	t.Helper()
	v := &Volume{t: t, image: filepath.Join(t.TempDir(), "disk"), dir: dir}
	v.run(Need(t, "mkfs.ext4"), "-q", "-b", "4096", v.image, "64M")
	if out, err := exec.Command("mount", "-o", "loop", v.image, dir).CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("cannot mount an image: %s", out)
	} else if err != nil {
		t.Fatalf("mount: %v\n%s", err, out)
	}
	t.Cleanup(func() { v.run("umount", "--lazy", dir) })
	return v
}

func (v *Volume) run(program string, args ...string) {
	v.t.Helper()
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		v.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// Cut loses all that has not been synced, and mounts what is left. Nothing may be using the volume.
func (v *Volume) Cut() {
	v.t.Helper()
	const shutdown, withoutFlushing = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	root, err := os.Open(v.dir)
	Must(v.t, err)
	var own, above unix.Stat_t
	Must(v.t, unix.Fstat(int(root.Fd()), &own))
	Must(v.t, unix.Stat(filepath.Dir(v.dir), &above))
	if own.Dev == above.Dev {
		v.t.Fatal("the volume is not mounted, so this would stop the machine's own disk")
	}
	Must(v.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, withoutFlushing))
	Must(v.t, root.Close())
	// Another test's sandbox may still hold the stopped file system, which mounting the same image would bring back.
	stopped := v.image
	v.image = filepath.Join(v.t.TempDir(), "disk")
	v.run("cp", "--sparse=always", stopped, v.image)
	v.run("umount", "--lazy", v.dir)
	Must(v.t, os.Remove(stopped))
	v.run("mount", "-o", "loop", v.image, v.dir)
}

// Sync puts all that has been written to the volume on its disk.
func (v *Volume) Sync() { v.run("sync", "--file-system", v.dir) }
