//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
)

// opencodeDriver is the config of an opencode that knows only the stand-in model, and whose every other request meets a closed port.
func opencodeDriver(t *testing.T, model *modeltest.Server) string {
	settings := fmt.Sprintf(`{"model":"local/first","small_model":"local/titles","enabled_providers":["local"],"share":"disabled","snapshot":false,
		"permission":{"edit":"ask"},"provider":{"local":{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":%q,"apiKey":"stand-in-key"},
		"models":{"first":{},"second":{},"titles":{}}}}}`, model.BaseURL("openai"))
	closed := fmt.Sprintf("http://127.0.0.1:%d", rig.FreePort(t))
	config := fmt.Sprintf(`[acp]
default = "opencode"
timeout = "90s"
[acp.drivers.opencode.env]
OPENCODE_CONFIG_CONTENT = %q
HTTPS_PROXY = %[2]q
HTTP_PROXY = %[2]q
NO_PROXY = "127.0.0.1,localhost"
npm_config_registry = %[2]q
npm_config_offline = "true"
`, settings, closed)
	for _, feature := range []string{"MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS"} {
		config += "OPENCODE_DISABLE_" + feature + " = \"1\"\n"
	}
	return config
}

// One gateway serves both channels, and the session passes from the first to the second: opencode is slow to start.
func TestOpencodeIsDrivenFromTelegramAndTheConsole(t *testing.T) {
	t.Parallel()
	rig.Need(t, "opencode")
	project := filepath.Join(t.TempDir(), "my project")
	rig.Must(t, os.Mkdir(project, 0o700))
	var hanging atomic.Int32
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		words, last := r.LastUserText(), r.Messages[len(r.Messages)-1]
		typed, _, _ := strings.Cut(words, "<system-reminder>")
		name, isEdit := strings.CutPrefix(typed, "create ")
		switch {
		case r.Model == "titles":
			return modeltest.Text("A title")
		case len(last.Results) > 0:
			return modeltest.Text("The file is there.")
		case isEdit:
			return modeltest.Use("write", fmt.Sprintf(`{"filePath":%q,"content":"hello\n"}`, filepath.Join(project, name)))
		case strings.Contains(words, "go on with your task from"):
			return modeltest.Text("The long job is done.")
		case strings.Contains(words, "what are you doing?"):
			return modeltest.Text(fmt.Sprint("I know of the job: ", strings.Contains(string(r.Body), "do the long job")))
		case strings.Contains(words, "do the long job"):
			hanging.Add(1)
			return modeltest.Reply{Text: "Starting on it.", Hang: true}
		}
		return modeltest.Text(fmt.Sprintf("Model %s, planning %t, remembering %t.",
			r.Model, strings.Contains(strings.ToLower(words), "plan mode"), strings.Contains(string(r.Body), "create phone.txt")))
	})
	tg, config := withTelegram(t, "cli")
	g := rig.Start(t, config+free(newModel(t, obedient))+opencodeDriver(t, model))
	phone := acpTelegram{tgBot{Server: tg, t: t}}

	// meanwhile is a chat's second client, for the console takes no line while it waits for a reply.
	drive := func(owner rig.Talker, meanwhile func(string), file string, allow func()) {
		owner.Say("create " + file)
		allow()
		t.Log(rig.Await(t, owner, "✓", "The file is there."))
		if content, err := os.ReadFile(filepath.Join(project, file)); err != nil || string(content) != "hello\n" {
			t.Fatalf("%s holds %q: %v", file, content, err)
		}

		rig.Tell(t, owner, "/acp model list", "* local/first", "local/second")
		rig.Tell(t, owner, "/acp model local/second", "Model: local/second")
		rig.Tell(t, owner, "/acp mode plan", "Mode: plan")
		rig.Tell(t, owner, "who are you?", "Model second, planning true")
		rig.Tell(t, owner, "/acp mode agent", "Mode: build")
		rig.Tell(t, owner, "/acp model local/first", "Model: local/first")

		before := hanging.Load()
		owner.Say("do the long job")
		rig.Eventually(t, "opencode is in mid-turn", func() bool { return hanging.Load() > before })
		meanwhile("/btw what are you doing?")
		t.Log(rig.Await(t, owner, "I know of the job: true", "The long job is done."))

		rig.Tell(t, owner, "/acp detach", "Detached")
		rig.Tell(t, owner, "hello", "echo: hello")
		rig.Tell(t, owner, "/acp attach", "Attached to opencode")
		rig.Lacks(t, rig.Tell(t, owner, "who are you?", "Model first, planning false, remembering true."), "The file is there.")
	}

	attached := rig.Tell(t, phone, "/acp attach —cwd “"+project+"”", "Attached to opencode", "Mode: build")
	t.Log(attached)
	drive(phone, phone.Say, "phone.txt", func() {
		question := phone.expect(tgOwner, "opencode asks for permission", "phone.txt", "+ hello")
		t.Log(question.Text)
		if _, err := os.Stat(filepath.Join(project, "phone.txt")); err == nil {
			t.Fatal("the file was written before the answer")
		}
		rig.Must(t, tg.Press(tgOwner, question, "Allow once"))
	})

	g.Stop()
	g.Start()
	console := rig.Converse(t, g.Command(t.Context()))
	rig.Tell(t, console, "/acp attach --session "+rig.After(t, attached, "Session: "), "Attached to opencode", project)
	second := g.Console()
	drive(console, func(text string) { second.Send(text) }, "console.txt", func() {
		console.Say("/approve " + rig.After(t, rig.Await(t, console, "console.txt", "Deny: /deny"), "Allow once: /approve ") + " 1")
	})
	rig.Tell(t, console, "/acp close", "closed")
	rig.Tell(t, phone, "/acp status", "No coding agent")
}
