package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
)

// a2aScript prepares a program of testdata/a2a, which needs the modules that CLAW_TEST_A2A_JS names.
func a2aScript(t *testing.T, name string, args ...string) *exec.Cmd {
	modules := os.Getenv("CLAW_TEST_A2A_JS")
	if modules == "" && os.Getenv("CI") == "" {
		t.Skip("set CLAW_TEST_A2A_JS to a node_modules with @a2a-js/sdk and express")
	}
	cmd := exec.CommandContext(t.Context(), rig.Need(t, "node"), append([]string{filepath.Join("testdata", "a2a", name)}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	return cmd
}

func startA2AOverHTTP(t *testing.T) *a2aAgent {
	a := newA2AAgent(t)
	a.Gateway = rig.Start(t, free(a.model)+"[a2a]\nenabled = true\nlisten = []\n")
	return a
}

func TestA2AOfficialSDKGivesTasksToClaw(t *testing.T) {
	t.Parallel()
	home := startA2AOverHTTP(t)
	token := a2aField(t, home.ask("/a2a token outside"), "Token")
	out, _ := a2aScript(t, "client.cjs", home.URL, token).CombinedOutput()
	rig.Contains(t, string(out), "all is well")
	home.says("/a2a tasks inbound", "completed [inbound] peer=outside")
}

func TestA2AClawGivesTasksToTheOfficialSDK(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"JSONRPC true", "HTTP+JSON true", "JSONRPC false"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			port := fmt.Sprint(rig.FreePort(t))
			start := func() *exec.Cmd {
				var printed rig.Output
				agent := a2aScript(t, "agent.cjs", append([]string{port}, strings.Fields(kind)...)...)
				agent.Stdout, agent.Stderr = &printed, &printed
				rig.Must(t, agent.Start())
				t.Cleanup(func() { _ = agent.Wait() })
				rig.Eventually(t, "the agent listens", func() bool { return strings.Contains(printed.String(), "listening") })
				return agent
			}
			agent, home := start(), startA2AOverHTTP(t)

			home.says("/a2a trust js http://127.0.0.1:"+port+" wrong", "is trusted")
			home.says("/a2a submit js hello", "State: failed", "401")
			home.says("/a2a trust js http://127.0.0.1:"+port+" “sesame”", "is trusted")
			home.says("/a2a ping js", "pong")
			file := a2aField(t, home.says("/a2a submit js hello", "State: completed", "Output: HELLO!"), "File")
			if content, err := os.ReadFile(filepath.Join(home.Workspace(), file)); string(content) != "hello" || !strings.HasPrefix(file, "a2a/remote-") {
				t.Errorf("%s holds %q: %v", file, content, err)
			}
			home.says("/a2a submit js briefly", "State: completed", "Output: no task needed")
			home.says("/a2a submit js fail", "State: failed", "Error: out of breath")
			id := a2aField(t, home.says("/a2a submit js ask", "State: input-required", "Output: Shout what?"), "TaskID")
			home.says("/a2a resume js "+id+" this", "Output: THIS!")

			rig.Open(t, home.Owner(), nil).Send("/a2a submit js hang")
			id, _, _ = strings.Cut(strings.TrimPrefix(home.eventuallySays("/a2a tasks active", " - running"), "A2A Tasks\n"), " ")
			home.says("/a2a cancel js "+id, "State: cancelled")

			id = a2aField(t, home.says("/a2a submit js ask", "State: input-required"), "TaskID")
			rig.Must(t, agent.Process.Kill())
			_ = agent.Wait()
			home.says("/a2a resume js "+id, "State: interrupted", "cannot reach js")
			start() // it keeps its tasks in memory
			home.says("/a2a resume js "+id, "State: failed", "not found")
		})
	}
}
