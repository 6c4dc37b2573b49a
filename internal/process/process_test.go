//go:build unix

package process_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/e2e/rig"
	"claw/internal/process"
	"claw/internal/proptest"
)

// family prints a line once it has a child of its own. Their output ends only when both have ended.
const family = "sleep 300 & echo up; sleep 300"

func TestMain(m *testing.M) {
	process.Serve("parent", func([]string) error {
		cmd := exec.Command("sh", "-c", "read go; "+family)
		cmd.Stderr = os.Stdout // so that the test's pipe stays open while any of them lives
		tree, in, out, err := process.StartPiped(context.Background(), cmd)
		if err != nil {
			return err
		}
		_, _ = io.WriteString(in, "go\n")
		_, _ = io.Copy(os.Stdout, out)
		return tree.Wait()
	})
	m.Run()
}

func awaitEnd(t *testing.T, out io.Reader, end func()) {
	t.Helper()
	lines := bufio.NewReader(out)
	if line, err := lines.ReadString('\n'); line != "up\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	end()
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, lines)
		close(ended)
	}()
	select {
	case <-ended:
	case <-rig.Context(t).Done():
		t.Fatal("a process is still alive")
	}
}

func TestCancellingEndsTheWholeTree(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	tree, _, out, err := process.StartPiped(ctx, exec.Command("sh", "-c", family))
	rig.Must(t, err)
	awaitEnd(t, out, cancel)
	if tree.Wait() == nil {
		t.Fatal("a killed child reports success")
	}
}

func TestADetachedGrandchildEndsToo(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it is found through /proc")
	}
	tree, _, out, err := process.StartPiped(t.Context(), exec.Command("sh", "-c", "setsid sh -c 'echo up; exec sleep 120' & sleep 300"))
	rig.Must(t, err)
	awaitEnd(t, out, func() { tree.Stop(0) })
}

// A process shows no environment while it starts another program. Here grep overlooks it once in the same way.
func TestADetachedGrandchildThatIsOverlookedAtFirstEndsToo(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it is found through /proc")
	}
	bin := t.TempDir()
	const blinking = "#!/bin/sh\nmkdir \"$0.ran\" 2>/dev/null || PATH=${PATH#*:} exec grep \"$@\"\n"
	rig.Must(t, os.WriteFile(bin+"/grep", []byte(blinking), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	TestADetachedGrandchildEndsToo(t)
}

func TestWhatAChildLeavesBehindEndsWithIt(t *testing.T) {
	tree, _, out, err := process.StartPiped(t.Context(), exec.Command("sh", "-c", "sleep 300 & echo up"))
	rig.Must(t, err)
	awaitEnd(t, out, func() { rig.Must(t, tree.Wait()) })
}

func TestTreeEndsWhenItsParentIsKilled(t *testing.T) {
	parent, err := process.Helper("parent")
	rig.Must(t, err)
	out, err := parent.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, parent.Start())
	awaitEnd(t, out, func() { rig.Must(t, parent.Process.Kill()) })
	_ = parent.Wait()
}

func TestChildrenGetNoSecret(t *testing.T) {
	t.Setenv("MADE_UP_API_KEY", "sk-4711")
	var out strings.Builder
	cmd := exec.Command("env")
	cmd.Stdout = &out
	rig.Must(t, process.Run(t.Context(), cmd))
	rig.Contains(t, out.String(), "PATH=")
	rig.Lacks(t, out.String(), "4711")
}

func TestOutputKeepsStartAndEndHoweverItIsWritten(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		out := &process.Output{Limit: rapid.IntRange(2, 40).Draw(t, "limit")}
		pieces := rapid.SliceOf(rapid.StringMatching(`[a-z]{0,50}`)).Draw(t, "pieces")
		for _, piece := range pieces {
			_, _ = io.WriteString(out, piece)
		}
		all, parts := strings.Join(pieces, ""), strings.Split(out.String(), "\n")
		if len(all) <= out.Limit {
			if out.String() != all {
				t.Fatalf("got %q", out)
			}
		} else if len(parts) != 3 || !strings.HasPrefix(all, parts[0]) || !strings.HasSuffix(all, parts[2]) || len(parts[0]+parts[2]) != out.Limit {
			t.Fatalf("got %q", out)
		}
	})
}
