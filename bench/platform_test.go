package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/chat"
)

// wholeProcess times a command from its start to its end, and reports the processor time that it took itself.
func wholeProcess(b *testing.B, n int, want string, command func() *exec.Cmd) {
	var used time.Duration
	measure(b, n, func(int) {
		cmd := command()
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			b.Fatalf("%v: %v\n%s", cmd.Args, err, out)
		}
		used += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	})
	b.ReportMetric(used.Seconds()*1000/float64(n), "CPU-ms")
}

// BenchmarkSend times one message from a shell to an instant model. PicoClaw and
// the original client of /cli/v1 are timed too, if picoclaw and clawapps are on PATH.
func BenchmarkSend(b *testing.B) {
	const answer = "pong"
	// The usual stand-in refuses parameters that Claw does not send, and only streams.
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Stream bool }
		_ = json.NewDecoder(r.Body).Decode(&request)
		const reply = `{"choices":[{%q:{"role":"assistant","content":%q},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1}}`
		if request.Stream {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "data: "+reply+"\n\ndata: [DONE]\n\n", "delta", answer)
		} else {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, reply, "message", answer)
		}
	}))
	defer model.Close()
	g := rig.Start(b, fmt.Sprintf("[providers.main]\napi = 'openai'\nmodel = 'main'\nbase_url = %q\ncontext_tokens = 200000\nprice_in = 0.001\nprice_out = 0.001\n", model.URL))
	peer := func(b *testing.B, name string, env ...string) func(args ...string) *exec.Cmd {
		program, err := exec.LookPath(name)
		if err != nil {
			b.Skip(err)
		}
		env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+b.TempDir())
		return func(args ...string) *exec.Cmd {
			cmd := exec.Command(program, args...)
			cmd.Env = env
			return cmd
		}
	}
	b.Run("claw", func(b *testing.B) {
		wholeProcess(b, 40, answer, func() *exec.Cmd { return g.Command(b.Context(), "send", "hello") })
	})
	b.Run("original_client", func(b *testing.B) {
		clawapps := peer(b, "clawapps", "CLAWAPPS_API_URL="+g.URL, "CLAWAPPS_REFRESH_TOKEN=unused", "CLAWAPPS_ACCESS_TOKEN="+g.AddUser("Bob", chat.Member).Token)
		wholeProcess(b, 40, answer, func() *exec.Cmd { return clawapps("send", "hello") })
	})
	b.Run("picoclaw", func(b *testing.B) {
		home := b.TempDir()
		picoclaw, path := peer(b, "picoclaw", "PICOCLAW_HOME="+home), filepath.Join(home, "config.json")
		rig.Must(b, picoclaw("onboard").Run())
		var settings map[string]any
		stock, err := os.ReadFile(path)
		rig.Must(b, err)
		rig.Must(b, json.Unmarshal(stock, &settings))
		agent := settings["agents"].(map[string]any)["defaults"].(map[string]any)
		agent["model_name"], agent["context_window"] = "main", 200_000
		settings["model_list"] = []any{map[string]any{"model_name": "main", "model": "openai/main", "api_base": model.URL, "api_keys": []string{"unused"}}}
		changed, err := json.Marshal(settings)
		rig.Must(b, err)
		rig.Must(b, os.WriteFile(path, changed, 0o600))
		wholeProcess(b, 40, answer, func() *exec.Cmd { return picoclaw("agent", "-m", "hello") })
	})
}

// BenchmarkListCommands times whole processes with 100,000 files and as many activities behind them.
func BenchmarkListCommands(b *testing.B) {
	g := rig.Start(b, instant(b, nil))
	owner, db := g.AddUser("", chat.Owner).ID, g.DB()
	const rows = `WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < 100000) `
	for _, insert := range []string{
		`INSERT INTO files (id, user_id, path, name, search, content_type, size, installed, session_id, task_id, created_at)
			SELECT 'f' || i, $1, 'uploads/' || i, 'Report ' || i || '.pdf', 'report ' || i || '.pdf', 'application/pdf', 10, TRUE, 's' || (i % 100), '', i FROM numbers`,
		`INSERT INTO activities (at, id, user_id, audience, action, role_id, target_type, topic_id, search, body)
			SELECT i, 'a' || i, $1, '', 'aiwork_publish', 'r' || (i % 100), 'aiwork', 'a' || i, 'report ' || i || ' on tariffs, and what they mean for the price of steel',
				'{"id":"a' || i || '","action":"aiwork_publish","target":{"label":"Report","detail":"on tariffs, and what they mean for the price of steel"}}' FROM numbers`,
	} {
		_, err := db.Exec(b.Context(), rows+insert, owner)
		rig.Must(b, err)
	}
	for _, command := range []struct{ line, want string }{
		{"files list", "f100000"}, {"files list --query report --page 50", "f99020"}, {"files list --session-id s7", "f99907"}, {"files list --query absent", "[]"}, {"files list --query 12345.", "f12345"},
		{"storage", "file_count"}, {"roles", "following"},
		{"activity recent", "a99801"}, {"activity list --action aiwork_publish --query report", "a99951"}, {"activity by-role r7", "a99907"}, {"activity list --query absent", "[]"}, {"activity list --query 12345", "a12345"},
	} {
		b.Run(command.line, func(b *testing.B) {
			before := cpu(b, g)
			wholeProcess(b, 20, command.want, func() *exec.Cmd { return g.Command(b.Context(), strings.Fields(command.line)...) })
			b.ReportMetric((cpu(b, g)-before).Seconds()*1000/20, "gateway-CPU-ms")
		})
	}
}

// BenchmarkUpload times files up to the largest size, and reports what they add to the gateway's peak memory.
func BenchmarkUpload(b *testing.B) {
	for _, size := range []int{chat.MaxFile / 10, chat.MaxFile} {
		b.Run(fmt.Sprint(size>>20, "_MB"), func(b *testing.B) {
			g := rig.Start(b, instant(b, nil))
			path := filepath.Join(b.TempDir(), "file.bin")
			rig.Must(b, os.WriteFile(path, make([]byte, size), 0o600))
			before := memory(b, g, "VmRSS")
			wholeProcess(b, 10, "uploaded", func() *exec.Cmd { return g.Command(b.Context(), "upload", path) })
			b.ReportMetric(memory(b, g, "VmHWM")-before, "added-MiB")
		})
	}
}

// BenchmarkWatchers times an activity from the request that publishes it until the last watcher has it. One more watcher never reads.
func BenchmarkWatchers(b *testing.B) {
	for _, watchers := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(watchers), func(b *testing.B) {
			g := rig.Start(b, instant(b, nil))
			owner, before := g.Owner(), memory(b, g, "VmRSS")
			var missing sync.WaitGroup
			var user rig.User
			for i := range watchers + 1 {
				if i%1000 == 0 { // as many sockets as one user may have
					user = g.AddUser("Watcher", chat.Member)
				}
				conn, err := user.Dial(b.Context(), "/activities/ws", nil)
				rig.Must(b, err)
				b.Cleanup(func() { _ = conn.CloseNow() })
				go func() {
					for i > 0 {
						if _, _, err := conn.Read(context.Background()); err != nil {
							return
						}
						missing.Done()
					}
				}()
			}
			const posts = 20
			used := cpu(b, g)
			measure(b, posts, func(int) {
				missing.Add(watchers)
				rig.Must(b, owner.Do(b.Context(), "POST", "/activities", map[string]string{"action": "publish", "title": "News"}, nil))
				missing.Wait()
			})
			b.ReportMetric((cpu(b, g)-used).Seconds()*1000/posts, "CPU-ms")
			b.ReportMetric((memory(b, g, "VmRSS")-before)*1024/float64(watchers), "KiB-each")
		})
	}
}
