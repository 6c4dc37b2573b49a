package action

import (
	"strings"
	"testing"
	"unicode/utf8"

	"claw/internal/chat"
	"claw/internal/text"
)

func FuzzCommand(f *testing.F) {
	for _, line := range []string{
		"status", "/stauts", "/etc/hosts", "set on 3 the rest", "/set —dir=“a b” on --dry-run", `/set "on`,
		`tool set mode=on text="a \"b\"\n" count=2`, "/tool set text='x' =", "tool set dryRun=null mode=«on»",
	} {
		f.Add(line)
	}
	r := grammar()
	f.Fuzz(func(t *testing.T, line string) {
		line = strings.TrimSpace(text.Clean(line)) // as the inbox hands it on
		said := typed(r, chat.Member, chat.Message{Text: line})
		if said == "" || !utf8.ValidString(said) || strings.HasPrefix(said, "an internal error") {
			t.Fatalf("%q gave %q", line, said)
		}
		if padded := typed(r, chat.Member, chat.Message{Text: " " + line + "\r\n"}); padded != said {
			t.Fatalf("%q gave %q, but with space around it %q", line, said, padded)
		}
		if said != forAgent && !strings.HasPrefix(line, "/") {
			if slashed := typed(r, chat.Member, chat.Message{Text: "/" + line}); slashed != said || strings.Contains(said, "\nUsage: ") {
				t.Fatalf("%q gave %q, but with a slash %q", line, said, slashed)
			}
		}
		if guests := typed(r, chat.Guest, chat.Message{Text: line}); strings.HasPrefix(guests, "[OK]") || strings.HasPrefix(guests, "{") {
			t.Fatalf("%q ran for a guest: %q", line, guests)
		}
		if literal := typed(r, chat.Owner, chat.Message{Text: line, Literal: true}); literal != forAgent {
			t.Fatalf("literal %q gave %q", line, literal)
		}
	})
}
