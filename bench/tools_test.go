package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/feature/shell"
	"claw/internal/model/modeltest"
	"claw/internal/sandbox"
	"claw/internal/workspace"
)

// BenchmarkSandboxedTrue times a member's `true`, from the call of the tool to its result.
func BenchmarkSandboxedTrue(b *testing.B) {
	cfg, err := config.Load(b.TempDir())
	rig.Must(b, err)
	sh := &shell.Shell{
		Config: cfg, Sandbox: sandbox.New(cfg), Spaces: workspace.New(cfg),
		Widen: func(_ *action.Call, rules sandbox.Rules) sandbox.Rules { return rules },
	}
	if _, err := sh.Sandbox.Kind(); err != nil {
		b.Skip(err)
	}
	registry, call := action.NewRegistry(nil), &action.Call{User: chat.User{Rank: chat.Member}, Space: "member"}
	registry.Add(sh.Action())
	measure(b, 300, func(int) {
		_, err := registry.Tool(call, "shell", `{"command":"true"}`).Run(b.Context(), call)
		rig.Must(b, err)
	})
}

// BenchmarkShellCommand times the same over the chat socket, with its commits, in each of Linux's sandboxes.
func BenchmarkShellCommand(b *testing.B) {
	for _, kind := range []string{"bubblewrap", "landlock"} {
		b.Run(kind, func(b *testing.B) {
			g := rig.Start(b, fmt.Sprintf("[shell]\nsandbox = %q\n", kind))
			member := rig.Open(b, g.AddUser("Bob", chat.Member).Client, nil)
			if got := member.Ask("tool shell command=true"); strings.Contains(got, "the shell is off") {
				b.Skip(got)
			}
			measure(b, 200, func(int) { rig.Contains(b, member.Ask("tool shell command=true"), "[OK]") })
		})
	}
}

// BenchmarkFullWorkspace times a member's tools, which measure the workspace against its limit.
func BenchmarkFullWorkspace(b *testing.B) {
	for _, files := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			g := rig.Start(b, "")
			bob := g.AddUser("Bob", chat.Member)
			for i := range files {
				dir := filepath.Join(g.Home, "workspaces", bob.ID, fmt.Sprint(i/200), fmt.Sprint(i/10))
				rig.Must(b, os.MkdirAll(dir, 0o700))
				rig.Must(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte("text"), 0o600))
			}
			member := rig.Open(b, bob.Client, nil)
			for _, tool := range []string{"write content=text path=new-", "shell command=true timeout_seconds=1"} {
				b.Run(strings.Fields(tool)[0], func(b *testing.B) {
					measure(b, 30, func(i int) { rig.Contains(b, member.Ask(fmt.Sprint("tool ", tool, i)), "[OK]") })
				})
			}
		})
	}
}

// BenchmarkTurnWithSkills reports the size of a first request, and what skills add to a turn.
// An MCP server is configured and never started, so the number of its tools changes nothing.
func BenchmarkTurnWithSkills(b *testing.B) {
	for _, skills := range []int{0, 54, 540} {
		b.Run(fmt.Sprint(skills), func(b *testing.B) {
			var size atomic.Int64
			g := rig.Start(b, instant(b, func(r modeltest.Request) modeltest.Reply {
				size.Store(int64(len(r.Body)))
				return modeltest.Text("ok")
			})+"[mcp.servers.everything]\ncommand = [\"mcp-server-everything\"]\n")
			for i := range skills {
				dir := filepath.Join(g.Home, "skills", fmt.Sprint("usual-name-", i))
				rig.Must(b, os.MkdirAll(dir, 0o700))
				content := "---\ndescription: " + strings.Repeat("some words ", 30) + "\n---\n" + strings.Repeat("A step to take.\n", 400)
				rig.Must(b, os.WriteFile(filepath.Join(dir, "SKILL.md"), []byte(content), 0o600))
			}
			g.Ask("hi")
			chats := make([]*rig.Chat, 100)
			for i := range chats {
				chats[i] = rig.Open(b, g.Owner(), url.Values{"new_session": {"1"}})
			}
			before := cpu(b, g)
			measure(b, len(chats), func(i int) { rig.Contains(b, chats[i].Ask("hi"), "ok") })
			b.ReportMetric((cpu(b, g)-before).Seconds()*1000/float64(len(chats)), "CPU-ms")
			b.ReportMetric(float64(size.Load()), "request-bytes")
		})
	}
}

// BenchmarkWebFetch times a page on loopback, from the command to its Markdown.
func BenchmarkWebFetch(b *testing.B) {
	const section = `<h2>Title</h2><p>Some words with <a href="/next">a link</a> and <b>stress</b>.</p><table><tr><td>1<td>2</table>`
	for _, kib := range []int{200, 2000} {
		b.Run(fmt.Sprint(kib, "_KiB"), func(b *testing.B) {
			page := []byte("<html>" + strings.Repeat(section, kib<<10/len(section)))
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }))
			defer site.Close()
			g := rig.Start(b, fmt.Sprintf("[web]\nallow = [%q]\n", site.Listener.Addr()))
			measure(b, 10, func(int) { rig.Contains(b, g.Ask("tool web_fetch url="+site.URL), "[a link]("+site.URL+"/next)") })
			b.ReportMetric(memory(b, g, "VmHWM"), "peak-MiB")
		})
	}
}
