// Package e2e tests the built programs from the outside.
package e2e

import (
	"fmt"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/model/modeltest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// said is what the user typed last, without the lines that Claw put before it.
func said(r modeltest.Request) string {
	text := r.LastUserText()
	return text[strings.LastIndex(text, "]\n")+len("]\n"):]
}

// obedient is a model that a test steers by what it says: "call TOOL {json}" makes it call
// that tool and then answer "result: " and the result, "hang" makes it hang, and it echoes anything else.
func obedient(r modeltest.Request) modeltest.Reply {
	if results := r.LastResults(); len(results) > 0 && r.Messages[len(r.Messages)-1].Text == "" {
		return modeltest.Text("result: " + results[0].Text)
	}
	if order, ok := strings.CutPrefix(said(r), "call "); ok {
		tool, args, _ := strings.Cut(order, " ")
		return modeltest.Use(tool, args)
	}
	if said(r) == "hang" {
		return modeltest.Reply{Hang: true}
	}
	return modeltest.Text("echo: " + said(r))
}

// newModel starts a stand-in that follows a script, and fails the test if it gets a malformed request.
func newModel(t *testing.T, script func(modeltest.Request) modeltest.Reply, options ...modeltest.Option) *modeltest.Server {
	server := modeltest.New(t, append(options, modeltest.Script(script))...)
	t.Cleanup(func() {
		if rejected := server.Rejected(); len(rejected) > 0 {
			t.Errorf("the model rejected %d requests, first: %s", len(rejected), rejected[0])
		}
	})
	return server
}

// free is the config of a provider "main" that costs nothing.
func free(server *modeltest.Server) string {
	return server.Config("main", "openai") + "price_in = 0.0\nprice_out = 0.0\n"
}

// Telegram ids of the people in withTelegram's config.
const (
	tgOwner  = 1000
	tgMember = 1001
)

// withTelegram starts a stand-in Telegram, and returns it with the config that connects to it. Members are tgMember and the next seven.
func withTelegram(t *testing.T, alsoActive ...string) (*telegramtest.Server, string) {
	tg := telegramtest.New()
	t.Cleanup(tg.Close)
	return tg, fmt.Sprintf(`
[channels]
active = ["%s"]
[channels.telegram]
bot_token = %q
api_url = %q
owners = [1000]
members = [1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008]
pace = false
`, strings.Join(append(alsoActive, "telegram"), `", "`), telegramtest.Token, tg.URL)
}

// heard waits for the bot's next message in a Telegram chat.
func heard(t *testing.T, tg *telegramtest.Server, chat int64) string {
	t.Helper()
	message, err := tg.Next(rig.Context(t), chat)
	rig.Must(t, err)
	return message.Text
}
