package action

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/proptest"
)

type sampleArgs struct {
	Mode  string `json:"mode" enum:"on,off"`
	Count int    `json:"count,omitempty"`
	Dry   bool   `json:"dryRun,omitempty" cmd:"flag"`
	Dir   string `json:"dir,omitempty" cmd:"flag"`
	Text  string `json:"text,omitempty" cmd:"rest"`
}

// grammar has commands of each kind, which return their arguments.
func grammar() *Registry {
	r := NewRegistry(nil)
	member := access.Permission{Name: "test:set", Rank: chat.Member}
	r.Add(
		New(Spec{Name: "status", Aliases: []string{"st"}, Help: "h", Bare: Always}, func(context.Context, *Call, None) (any, error) { return "ran", nil }),
		New(Spec{Name: "clear", Help: "h", Permission: member}, func(context.Context, *Call, None) (any, error) { return "ran", nil }),
		New(Spec{Name: "set", Usage: "on|off", Help: "h", Tool: "t", Bare: Always, Permission: member},
			func(_ context.Context, _ *Call, args sampleArgs) (any, error) { return args, nil }),
	)
	return r
}

const forAgent = "for the agent"

// typed returns what a line gives: its result, its error, or forAgent.
func typed(r *Registry, rank chat.Rank, m chat.Message) string {
	call := &Call{User: chat.User{Rank: rank}, Message: m}
	command := r.Command(call)
	if command == nil {
		return forAgent
	}
	result, err := command.Run(context.Background(), call)
	if err != nil {
		return err.Error()
	}
	return ForPeople(result)
}

func TestCommandGrammar(t *testing.T) {
	r := grammar()
	for _, row := range [][2]string{
		{"status", "ran"},
		{" \tSTATUS\r\n", "ran"},
		{"/St", "ran"},
		{"status of my order", forAgent},
		{"status?", forAgent},
		{"/status now", "unexpected \"now\"\nUsage: /status"},
		{"clear", forAgent},
		{"/clear", "ran"},
		{"/cleat", "Unknown command /cleat. Did you mean /clear? /help lists them all."},
		{"/etc/hosts is empty", forAgent},
		{"/", forAgent},
		{"/ status", forAgent},
		{"//status", forAgent},
		{"", forAgent},

		{"set ON", `{"mode":"on"}`},
		{"set\u00a0on\n3", `{"mode":"on","count":3}`},
		{"set a timer", forAgent},
		{"set on fire", forAgent},
		{"/set", "mode is missing\nUsage: /set on|off"},
		{"/set maybe", "mode \"maybe\" is not one of on, off\nUsage: /set on|off"},
		{"/set on 1.5", "count must be a whole number\nUsage: /set on|off"},
		{"/set on 99999999999999999999", "count must be a whole number\nUsage: /set on|off"},
		{`/set on 1 it's "as  typed" --dir x`, `{"mode":"on","count":1,"text":"it's \"as  typed\" --dir x"}`},
		{`/set --dry-run on --dir "a b"`, `{"mode":"on","dryRun":true,"dir":"a b"}`},
		{"/set on —dir=“a b”", `{"mode":"on","dir":"a b"}`},
		{"/set on --dir", "--dir needs a value\nUsage: /set on|off"},
		{"/set on --dyr x", "there is no flag --dyr\nUsage: /set on|off"},
		{`/set "on`, "a quote is not closed\nUsage: /set on|off"},

		{`TOOL Set MODE=off count=2 dryRun=TRUE`, `[OK] set: {"mode":"off","count":2,"dryRun":true}`},
		{`tool set mode=on text="a \"b\"\n\\ c=d"`, `[OK] set: {"mode":"on","text":"a \"b\"\n\\ c=d"}`},
		{`tool set mode=on text='it's' dir=C:\new`, `[OK] set: {"mode":"on","dir":"C:\\new","text":"it's"}`},
		{`tool set text= mode=on`, `[OK] set: {"mode":"on"}`},
		{"tool set", "[FAIL] set: mode is required"},
		{"tool set mode=on colour=red", `[FAIL] set: there is no argument "colour"; the arguments are: mode, count, dryRun, dir, text`},
		{"tool status a=b", `[FAIL] status: there is no tool "status"; the tools are: set`},
		{"tool recommendations?", forAgent},
		{"tool for cutting wood", forAgent},
		{"tool", forAgent},
		{"/tool", "name a tool\nUsage: /tool NAME key=value …"},
	} {
		if got := typed(r, chat.Member, chat.Message{Text: row[0]}); got != row[1] {
			t.Errorf("%q gave %q, want %q", row[0], got, row[1])
		}
	}
}

func TestRightsAndOriginComeBeforeGrammar(t *testing.T) {
	r := grammar()
	for _, row := range []struct {
		rank    chat.Rank
		message chat.Message
		want    string
	}{
		{chat.Guest, chat.Message{Text: "/set maybe"}, "Access denied: requires test:set."},
		{chat.Guest, chat.Message{Text: "tool set mode=on"}, "[FAIL] set: Access denied: requires test:set."},
		{chat.Guest, chat.Message{Text: "/cleat"}, "Unknown command /cleat. Did you mean /st"},
		{chat.Owner, chat.Message{Text: "/clear", Literal: true}, forAgent},
		{chat.Owner, chat.Message{Text: "status", Files: []chat.File{{}}}, forAgent},
	} {
		if got := typed(r, row.rank, row.message); !strings.HasPrefix(got, row.want) {
			t.Errorf("%+v gave %q", row, got)
		}
	}
}

func TestAnyQuotedValueArrivesAsItWas(t *testing.T) {
	r := grammar()
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("\"\\n= '”\n")))).Draw(t, "value")
		line := `tool set text="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(want) + `" mode=on`
		said := typed(r, chat.Member, chat.Message{Text: line})
		var got sampleArgs
		if err := json.Unmarshal([]byte(strings.TrimPrefix(said, "[OK] set: ")), &got); err != nil || got.Text != want {
			t.Fatalf("%q gave %q", line, said)
		}
	})
}
