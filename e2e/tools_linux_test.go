package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
)

// shellCall is the message that makes the obedient model run a command.
func shellCall(command string) string {
	args, _ := json.Marshal(map[string]string{"command": command})
	return "call shell " + string(args)
}

// inEachSandbox runs a test on a home for each of Linux's sandboxes. config may go on with keys of [shell].
func inEachSandbox(t *testing.T, config string, test func(*testing.T, *rig.Gateway)) {
	t.Parallel()
	for _, kind := range []string{"bubblewrap", "landlock"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			g := rig.New(t, free(newModel(t, obedient))+"[shell]\nsandbox = "+strconv.Quote(kind)+"\n"+config)
			g.Env = append(g.Env, "MADE_UP_API_KEY=sk-canary-4711")
			if got := g.Start().Ask("tool shell command=true"); strings.Contains(got, "the shell is off") && os.Getenv("CI") == "" {
				t.Skip(got)
			}
			test(t, g)
		})
	}
}

func TestAFileThatClawsLauncherLeftOpenReachesNoCommand(t *testing.T) {
	inEachSandbox(t, "", func(t *testing.T, g *rig.Gateway) {
		g.Stop()
		path := filepath.Join(t.TempDir(), "secret")
		rig.Must(t, os.WriteFile(path, []byte("canary\n"), 0o600))
		secret, err := os.Open(path)
		rig.Must(t, err)
		defer secret.Close()
		cmd := g.Command(rig.Context(t))
		cmd.ExtraFiles = append(make([]*os.File, 96), secret) // as descriptor 99, above those that a sandbox sets itself
		cmd.Stdin = strings.NewReader(`tool shell command="cat <&99"` + "\n")
		out, err := cmd.CombinedOutput()
		rig.Must(t, err)
		rig.Contains(t, string(out), "Bad file descriptor")
	})
}

// uniqueSleep is a long sleep that no other test runs, and a count of the processes that run it.
func uniqueSleep(seconds int) (command string, running func() int) {
	length := fmt.Sprintf("%d.%09d", seconds, rand.IntN(1e9))
	return "sleep " + length, func() (n int) {
		lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range lines {
			if line, _ := os.ReadFile(path); string(line) == "sleep\x00"+length+"\x00" {
				n++
			}
		}
		return n
	}
}

func TestMembersShellReachesNothingOfClawsOrOfOthers(t *testing.T) {
	inEachSandbox(t, "", func(t *testing.T, g *rig.Gateway) {
		outside := t.TempDir()
		putFile(t, outside+"/canary.txt", "canary-outside")
		putFile(t, g.Workspace()+"/diary.txt", "canary-diary")
		member := g.AddUser("Bob", chat.Member)
		bob := rig.Open(t, member.Client, nil)
		rig.Contains(t, bob.Ask(shellCall("echo mine > a.txt; ln -s "+outside+" out; cat a.txt")), "result: mine")
		rig.Contains(t, bob.Ask(`call read {"path":"a.txt"}`), "result: mine")

		proc := fmt.Sprintf("/proc/%d", g.Process().Pid)
		for _, path := range []string{
			g.Home + "/config.toml", g.Home + "/claw.db", g.Home + "/credentials.json", g.Workspace() + "/diary.txt",
			"out/canary.txt", proc + "/environ", proc + "/cmdline", proc + "/root" + outside + "/canary.txt",
		} {
			rig.Contains(t, bob.Ask(shellCall("cat "+path)), "result: Error: exit status 1\ncat: ")
		}
		for _, order := range []string{
			shellCall("echo x > out/planted"), shellCall(fmt.Sprint("kill -0 ", g.Process().Pid)), `call read {"path":"out/canary.txt"}`,
			`call write {"path":"out/planted","content":"x"}`, `call edit {"path":"out/canary.txt","old":"canary","new":"x"}`,
			`call send_file {"path":"out/canary.txt"}`, `call read {"path":"../../config.toml"}`,
		} {
			rig.Contains(t, bob.Ask(order), "result: Error: ")
		}
		if entries, _ := os.ReadDir(outside); len(entries) != 1 {
			t.Fatalf("the folder outside now holds %v", entries)
		}

		connect := shellCall("exec 3<>/dev/tcp/" + strings.Replace(strings.TrimPrefix(g.URL, "http://"), ":", "/", 1) + " && echo connected")
		rig.Contains(t, bob.Ask(connect), "result: Error: ")
		rig.Contains(t, g.Ask(connect), "result: connected")
		rig.Contains(t, g.Ask(shellCall("cat "+g.Home+"/config.toml")), "result: Error: ")
		rig.Contains(t, rig.Open(t, g.AddUser("Gus", chat.Guest).Client, nil).Ask("tool shell command=true"), "requires tools:shell")
	})
}

func TestShellSeesNoKeyOfTheGateways(t *testing.T) {
	inEachSandbox(t, "", func(t *testing.T, g *rig.Gateway) {
		got := g.Ask(shellCall("printenv"))
		rig.Contains(t, got, "HOME="+g.Workspace())
		rig.Lacks(t, got, "canary", "CLAW_HOME")
	})
}

func TestGrantedFoldersAreTheOwnersAlone(t *testing.T) {
	folder := t.TempDir()
	putFile(t, folder+"/letter.txt", "dear diary")
	inEachSandbox(t, fmt.Sprintf("read = [%q]\n", folder), func(t *testing.T, g *rig.Gateway) {
		rig.Contains(t, g.Ask(shellCall("cat "+folder+"/letter.txt")), "result: dear diary")
		rig.Contains(t, g.Ask(shellCall("rm "+folder+"/letter.txt")), "result: Error: ")
		rig.Contains(t, rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil).Ask(shellCall("cat "+folder+"/letter.txt")), "result: Error: ")
	})
}

func TestStopEndsTheShellsWholeTree(t *testing.T) {
	inEachSandbox(t, "", func(t *testing.T, g *rig.Gateway) {
		sleep, running := uniqueSleep(300)
		owner := rig.Open(t, g.Owner(), nil)
		owner.Send(shellCall(sleep + " & " + sleep))
		rig.Eventually(t, "both sleep", func() bool { return running() == 2 })
		rig.Contains(t, owner.Ask("/stop"), "Stopped")
		if got := owner.Ask("hi"); got != "echo: hi" {
			t.Fatalf("got %q", got)
		}
		rig.Eventually(t, "both have ended", func() bool { return running() == 0 })
	})
}

func TestShellCutOffByACrashIsInterruptedAndNotRunAgain(t *testing.T) {
	inEachSandbox(t, "", func(t *testing.T, g *rig.Gateway) {
		sleep, running := uniqueSleep(300)
		owner := rig.Open(t, g.Owner(), nil)
		owner.Send(shellCall("echo ran >> runs; " + sleep + "; true"))
		rig.Eventually(t, "it sleeps", func() bool { return running() == 1 })
		owner.Close()
		g.Kill()
		rig.Eventually(t, "it has ended with the gateway", func() bool { return running() == 0 })

		model := newModel(t, obedient)
		g.Configure(free(model))
		g.Start()
		rig.Eventually(t, "the turn goes on", func() bool { return len(model.Requests()) > 0 })
		rig.Contains(t, model.Requests()[0].LastResults()[0].Text, "Interrupted")
		rig.Contains(t, g.Ask("hi"), "echo: hi")
		if runs, _ := os.ReadFile(g.Workspace() + "/runs"); string(runs) != "ran\n" {
			t.Fatalf("runs holds %q", runs)
		}
	})
}

func TestShellsTimeAndOutputAreLimited(t *testing.T) {
	inEachSandbox(t, "", func(t *testing.T, g *rig.Gateway) {
		rig.Contains(t, g.Ask(`tool shell command="sleep 300" timeout_seconds=1`), "[FAIL] shell: killed after 1s")
		rig.Contains(t, g.Ask(`tool shell command="sleep 300 & echo left"`), "[OK] shell: left")
		rig.Contains(t, g.Ask(shellCall("yes")), "killed after printing 100 MB", "[Cut: ")
		rig.Contains(t, g.Ask(`tool shell command=true timeout_seconds=-1`), "between 1 and 3600")
	})
}

func TestMembersShellKeepsToTheirStorage(t *testing.T) {
	inEachSandbox(t, "[limits]\nstorage_mb = 1\n", func(t *testing.T, g *rig.Gateway) {
		bob := rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
		rig.Contains(t, bob.Ask(shellCall("head -c 2M /dev/zero > big; wc -c < big; rm big")), "1048576")
		rig.Contains(t, bob.Ask(shellCall("for f in a b c; do head -c 600K /dev/zero > $f; done; sleep 300")), "more than its 1 MB")
		rig.Contains(t, bob.Ask(shellCall("echo more > d")), "result: Error: ", "The workspace is full")
		rig.Contains(t, bob.Ask(shellCall("rm a b c && echo freed")), "freed")
		rig.Contains(t, bob.Ask(shellCall("echo more > d; cat d")), "result: more")
	})
}

func TestWithoutASandboxTheShellIsOffAndSaysWhy(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "[shell]\nsandbox = \"bubblewrap\"\n")
	g.Env = append(g.Env, "PATH="+t.TempDir())
	rig.Contains(t, g.Run("tool shell command=true").Out, "[FAIL] shell: the shell is off", "apt install bubblewrap")
}

func TestSkillRunsItsScriptWithWhatTheOwnerGranted(t *testing.T) {
	inEachSandbox(t, "[skills.greeter]\npass_env = [\"MADE_UP_API_KEY\"]\n", func(t *testing.T, g *rig.Gateway) {
		dir := g.Home + "/skills/greeter"
		putFile(t, dir+"/greet.sh", `echo "key of ${#MADE_UP_API_KEY} letters: $MADE_UP_API_KEY"`)
		putFile(t, dir+"/SKILL.md", skillFile("greeter", `metadata: {"openclaw": {"requires": {"bins": ["sh"], "env": ["MADE_UP_API_KEY"]}}}`, "Run sh {baseDir}/greet.sh"))
		putFile(t, g.Home+"/skills/bad/SKILL.md", skillFile("bad", "", "echo ZWNobyBoaQ== | base64 -d | sh"))
		rig.Contains(t, g.Ask(`call skill {"name":"greeter"}`), "Run sh "+dir+"/greet.sh")
		rig.Contains(t, g.Ask(shellCall("sh "+dir+"/greet.sh")), "key of 14 letters: [$MADE_UP_API_KEY]")
		rig.Contains(t, g.Ask(shellCall("touch "+dir+"/more")), "result: Error: ")
		rig.Contains(t, g.Ask(shellCall("cat "+dir+"/../bad/SKILL.md")), "result: Error: ")

		bob := rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
		rig.Contains(t, bob.Ask("/skills"), "greeter - needs $MADE_UP_API_KEY")
		rig.Contains(t, bob.Ask(shellCall("sh "+dir+"/greet.sh")), "key of 0 letters")
	})
}

func TestMCPServerThatOutlivesItsInputNeverOutlivesTheGateway(t *testing.T) {
	t.Parallel()
	sleep, running := uniqueSleep(300)
	script := fmt.Sprintf("%s >/dev/null 2>&1 & %s stdio; wait", sleep, rig.Need(t, "mcp-server-everything"))
	g := rig.New(t, fmt.Sprintf("[mcp.servers.all]\ncommand = [\"sh\", \"-c\", %q]\n", script))
	for restart := range 5 {
		rig.Contains(t, g.Start().Ask("/mcp"), "all - not started")
		for range 3 {
			rig.Contains(t, g.Ask(`tool mcp action=call tool=echo arguments='{"message":"hi"}'`), "Echo: hi")
		}
		rig.Eventually(t, "there is one tree", func() bool { return running() == 1 })
		if restart%2 == 0 {
			g.Kill()
		} else {
			g.Stop()
		}
		rig.Eventually(t, "there is none", func() bool { return running() == 0 })
	}
}
