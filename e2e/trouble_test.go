package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket/wsjson"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
)

func oneLine(t *testing.T, got string, parts ...string) {
	t.Helper()
	if strings.Contains(strings.TrimSpace(got), "\n") {
		t.Fatalf("more than one line:\n%s", got)
	}
	rig.Contains(t, got, parts...)
}

func refusesToStart(t *testing.T, g *rig.Gateway, parts ...string) {
	t.Helper()
	result := g.Run("", "serve")
	if oneLine(t, result.Err, parts...); result.Code != 1 {
		t.Fatalf("exit status %d", result.Code)
	}
}

func TestAStartThatCannotWorkSaysWhyInOneLine(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "[limits]\n\ndayly_usd = 5\n")
	refusesToStart(t, g, "config.toml:3", "limits.dayly_usd", "limits.daily_usd")
	g.Configure("[security.allow]\n\"tools:file\" = \"guest\"\n")
	refusesToStart(t, g, "config.toml:2", "tools:files")

	g.Configure("")
	squatter, err := net.Listen("tcp", strings.TrimPrefix(g.URL, "http://"))
	rig.Must(t, err)
	refusesToStart(t, g, "cannot listen on 127.0.0.1:", "in use", "[server].listen")
	rig.Must(t, squatter.Close())

	refusesToStart(t, g.Start(), "already running", g.Home)
}

func TestAModelThatCannotAnswerSaysWhyInOneLine(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	oneLine(t, g.Ask("hello"), "no model is set up", "ANTHROPIC_API_KEY")
	rig.Contains(t, g.Ask("/status"), "LLM: unavailable")

	model := modeltest.New(t, modeltest.Key("another-key"))
	g = rig.Start(t, strings.Replace(free(model), "another-key", "stand-in-key", 1))
	answer := g.Ask("hello")
	oneLine(t, answer, "main", "key")
	rig.Lacks(t, answer+g.Log.String(), "stand-in-key")

	closed := fmt.Sprintf("127.0.0.1:%d", rig.FreePort(t))
	g = rig.Start(t, fmt.Sprintf("[providers.local]\napi = \"openai\"\nmodel = \"m\"\nbase_url = \"http://%s/v1\"\n", closed))
	oneLine(t, g.Ask("hello"), "local", closed)
}

func TestAMessagePastTheLimitIsRefusedAndTheNextIsAnswered(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	result := g.Run(strings.Repeat("x", 3*chat.MaxText) + "\nsmall\n")
	if oneLine(t, result.Err, "larger than 256 KiB"); result.Out != "echo: small\n" {
		t.Fatalf("got %+v", result)
	}

	ctx := rig.Context(t)
	conn, err := g.Owner().Dial(ctx, "/ws", nil)
	rig.Must(t, err)
	defer conn.CloseNow() //nolint:errcheck // the test is over
	var frame protocol.Frame
	rig.Must(t, wsjson.Read(ctx, conn, &frame))
	for _, size := range []int{chat.MaxText + 1, 20 * chat.MaxText} {
		rig.Must(t, wsjson.Write(ctx, conn, protocol.Request{Action: "message", Content: strings.Repeat("x", size)}))
		rig.Must(t, wsjson.Read(ctx, conn, &frame))
		oneLine(t, frame.Message, "larger than 256 KiB")
	}
	if len(model.Requests()) != 1 {
		t.Fatalf("%d requests", len(model.Requests()))
	}
}

func TestSavingASettingLeavesTheConfigAloneAndTheSecretOut(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.New(t, "# my own comment\n"+strings.Replace(free(model), `api_key = "stand-in-key"`, `api_key_env = "MY_KEY"  # from the environment`, 1))
	g.Env = append(g.Env, "MY_KEY=stand-in-key")
	typed, err := os.ReadFile(filepath.Join(g.Home, "config.toml"))
	rig.Must(t, err)
	rig.Contains(t, g.Run("/model main\nhello\n").Out, "Your model is now main", "echo: hello")
	files, _ := filepath.Glob(filepath.Join(g.Home, "*.*"))
	for _, file := range files {
		content, err := os.ReadFile(file)
		rig.Must(t, err)
		if strings.Contains(string(content), "stand-in-key") || filepath.Base(file) == "config.toml" && string(content) != string(typed) {
			t.Fatalf("%s holds:\n%s", file, content)
		}
	}
}
