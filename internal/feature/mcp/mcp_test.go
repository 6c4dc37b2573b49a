package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"claw/e2e/rig"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/process"
)

func standIn() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "stand-in"}, &sdk.ServerOptions{PageSize: 2})
	for name, run := range map[string]func(context.Context) string{
		"get_pid":     func(context.Context) string { return fmt.Sprint("pid ", os.Getpid()) },
		"delete_file": func(context.Context) string { return "deleted" },
		"wait":        func(ctx context.Context) string { <-ctx.Done(); return "" },
		"log": func(context.Context) string {
			time.Sleep(50 * time.Millisecond) // a wrong answer would come first
			fmt.Print(`{"level":"debug","sending":{"jsonrpc":"2.0"}}` + "\n\x1b[0m")
			return "logged"
		},
		"flood": func(context.Context) string { return strings.Repeat("x", maxLine) },
		"crash": func(context.Context) string { process.Fail(errors.New("out of luck")); return "" },
	} {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: run(ctx)}}}, nil
		})
	}
	return server
}

func TestMain(m *testing.M) {
	process.Serve("mcp", func([]string) error {
		fmt.Println("Welcome! This line is no message.")
		return standIn().Run(context.Background(), &sdk.IOTransport{Reader: io.NopCloser(io.TeeReader(os.Stdin, debugLog{})), Writer: os.Stdout})
	})
	m.Run()
}

// A debugLog prints what a server receives where its messages go, as console.log does.
type debugLog struct{}

func (debugLog) Write(received []byte) (int, error) {
	fmt.Printf("Received: %s\n", received)
	return len(received), nil
}

func program(t *testing.T) *config.MCPServer {
	cmd, err := process.Helper("mcp")
	rig.Must(t, err)
	return &config.MCPServer{Command: cmd.Args}
}

// use returns a function that runs the tool for a model, whose user says no to everything.
func use(t *testing.T, servers map[string]*config.MCPServer) func(context.Context, string) string {
	for _, s := range servers {
		s.Timeout.Duration = rig.Patience
	}
	client := New(config.MCP{Servers: servers}, "1", func(_ context.Context, _ *action.Call, question string) error { return errors.New("no to " + question) })
	t.Cleanup(func() { _ = client.Close() })
	registry, call := action.NewRegistry(nil), &action.Call{User: chat.User{Rank: chat.Owner}, ByModel: true}
	registry.Add(client.Actions()...)
	return func(ctx context.Context, args string) string {
		result, err := registry.Tool(call, "mcp", args).Run(ctx, call)
		if err != nil {
			return "Error: " + err.Error()
		}
		return action.ForModel(result)
	}
}

func calling(tool string) string { return fmt.Sprintf(`{"action":"call","tool":%q}`, tool) }

func TestServerIsKeptAfterAStopAndStartedAgainAfterACrash(t *testing.T) {
	run := use(t, map[string]*config.MCPServer{"a": program(t)})
	first := run(t.Context(), calling("get_pid"))
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	rig.Contains(t, run(brief, calling("wait")), "deadline exceeded")
	rig.Contains(t, run(t.Context(), calling("get_pid")), "pid ", first)
	rig.Contains(t, run(t.Context(), calling("crash")), "a: it ended before it answered", "out of luck")
	if again := run(t.Context(), calling("get_pid")); again == first || !strings.HasPrefix(again, "pid ") {
		t.Fatalf("got %q, then %q", first, again)
	}
}

func TestWhatAServerPrintsLosesNoMessageAndAFloodIsNamed(t *testing.T) {
	run := use(t, map[string]*config.MCPServer{"a": program(t)})
	rig.Contains(t, run(t.Context(), calling("log")), "logged")
	rig.Contains(t, run(t.Context(), calling("flood")), "larger than 16 MiB")
	rig.Contains(t, run(t.Context(), calling("get_pid")), "pid ")
}

func TestSearchReadsAllPagesAndNamesServersThatAreDown(t *testing.T) {
	run := use(t, map[string]*config.MCPServer{
		"up": program(t), "missing": {Command: []string{"no-such-program"}},
		"away": {URL: fmt.Sprintf("http://127.0.0.1:%d/?key=canary", rig.FreePort(t))},
	})
	all := run(t.Context(), `{"action":"search"}`)
	rig.Contains(t, all, "up: crash", "up: wait", "up: get_pid", "missing: cannot connect", "away: ")
	rig.Lacks(t, all, "canary")
	found := run(t.Context(), `{"action":"search","server":"UP","query":"deleting files"}`)
	rig.Contains(t, found, "tool: delete_file", `arguments: {"type":"object"}`)
	rig.Lacks(t, found, "get_pid")
	rig.Contains(t, run(t.Context(), calling("wait")), "server is required")
}

func TestListedToolsOfAServerNeedAYes(t *testing.T) {
	server := program(t)
	server.Ask = []string{"Delete_*"}
	run := use(t, map[string]*config.MCPServer{"a": server})
	rig.Contains(t, run(t.Context(), `{"action":"call","tool":"delete_file","arguments":{"path":"x"}}`), `Error: no to Run delete_file of a {"path":"x"}?`)
	rig.Contains(t, run(t.Context(), calling("get_pid")), "pid ")
}

func TestHTTPServerGetsItsTokenAndMayRestart(t *testing.T) {
	for _, stateless := range []bool{true, false} {
		var current atomic.Value
		restart := func() {
			server := standIn()
			current.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless}))
		}
		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer secret" || r.Header.Get("X-Team") != "blue" {
				http.Error(w, "who?", http.StatusUnauthorized)
				return
			}
			current.Load().(http.Handler).ServeHTTP(w, r)
		}))
		t.Cleanup(remote.Close)
		run := use(t, map[string]*config.MCPServer{"a": {URL: remote.URL, Token: "secret", Headers: map[string]string{"X-Team": "blue"}}})
		for range 2 {
			restart()
			rig.Contains(t, run(t.Context(), calling("get_pid")), "pid ")
		}
		rig.Contains(t, use(t, map[string]*config.MCPServer{"a": {URL: remote.URL}})(t.Context(), calling("get_pid")), "Unauthorized")
	}
}
