//go:build unix

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// A Postgres is a server of the test's own, which it may restart.
type Postgres struct {
	URL string
	dir string
	run func(program string, args ...string)
}

// StartPostgres starts PostgreSQL on loopback. As root it runs as the user postgres, since it refuses root.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	bin := filepath.Dir(Need(t, "initdb"))
	dir, err := os.MkdirTemp("", "claw-postgres-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	attributes := new(syscall.SysProcAttr)
	if os.Geteuid() == 0 {
		account, err := user.Lookup("postgres")
		Must(t, err)
		uid, _ := strconv.Atoi(account.Uid)
		gid, _ := strconv.Atoi(account.Gid)
		Must(t, os.Chown(dir, uid, gid))
		attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	port := FreePort(t)
	p := &Postgres{dir: dir, URL: fmt.Sprintf("postgres://claw@127.0.0.1:%d/postgres?sslmode=disable", port)}
	p.run = func(program string, args ...string) {
		cmd := exec.Command(filepath.Join(bin, program), append(args, "-D", "data")...)
		cmd.Dir, cmd.SysProcAttr = dir, attributes
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
	}
	p.run("initdb", "--username=claw", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	p.run("pg_ctl", "start", "-l", "log", "-o", fmt.Sprintf("-p %d -k %s -c listen_addresses=127.0.0.1", port, dir))
	t.Cleanup(func() { p.run("pg_ctl", "stop", "-m", "immediate") })
	return p
}

// CPU is the processor time that the server's present processes have used, on Linux.
func (p *Postgres) CPU() (total time.Duration) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		var used time.Duration
		if cwd, _ := os.Readlink(process + "/cwd"); cwd == filepath.Join(p.dir, "data") {
			stat, _ := os.ReadFile(process + "/schedstat") // it may have just ended
			_, _ = fmt.Sscan(string(stat), &used)
		}
		total += used
	}
	return total
}

// Crash ends the server without a clean shutdown, calls whileDown, and starts it again.
func (p *Postgres) Crash(whileDown func()) {
	p.run("pg_ctl", "stop", "-m", "immediate")
	whileDown()
	p.run("pg_ctl", "restart", "-l", "log") // unlike start, it keeps the options
}
