// Package rig runs the built programs as a user would, for end-to-end tests and benchmarks.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is the limit of every wait. It is long, since a slow machine is no failure.
const Patience = 90 * time.Second

// programs holds what Main and Program have built.
var programs struct {
	dir   string
	built sync.Map // name → func() error
}

// Main is a TestMain.
func Main(m *testing.M) {
	var err error
	if programs.dir, err = os.MkdirTemp("", "claw-programs-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs.dir)
	m.Run()
}

// Program builds a program of cmd/, once, and returns its path. All lie in one folder.
// With CLAW_TEST_RACE set they have the race detector.
func Program(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(programs.dir, name)
	build, _ := programs.built.LoadOrStore(name, sync.OnceValue(func() error {
		source := "claw/cmd/" + name
		switch name {
		case "claw-whatsapp": // no test may reach WhatsApp
			source = "claw/internal/whatsapp/whatsapptest/" + name
		case "acptest":
			source = "claw/internal/feature/acp/" + name
		}
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, source)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if os.Getenv("CLAW_TEST_RACE") != "" {
			cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "GOFLAGS=-race -buildvcs=false")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatalf("building %s: %v", name, err)
	}
	return path
}

// Need returns the path of an outside program. Without it the test is skipped, except in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("%s is not installed", program)
	}
	return path
}

// taken holds the ports that FreePort has given out.
var taken sync.Map

// FreePort returns a loopback port that nothing listens on. It lies below those that the
// system hands out by itself, so it stays free while a server on it restarts.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := 12000 + rand.IntN(20000)
		if _, again := taken.LoadOrStore(port, true); again {
			continue
		}
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

// Context ends with the test, or when Patience is up.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until something is true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(Patience), time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Contains fails the test unless got holds each of the parts.
func Contains(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("want %q in:\n%s", part, got)
		}
	}
}

// Lacks fails the test if got holds any of the parts.
func Lacks(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Fatalf("do not want %q in:\n%s", part, got)
		}
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output collects what a process writes, and can be read meanwhile.
type Output struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written.String()
}
