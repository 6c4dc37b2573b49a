package markup

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func unstyled(lines []string) string {
	return regexp.MustCompile("\x1b\\[(1|2|3|9|22|23|29|36|39)m").ReplaceAllString(strings.Join(lines, "\n"), "")
}

func TestTerminalLayout(t *testing.T) {
	for markdown, want := range map[string]string{
		"- one two three four five six":              "• one two three four\n  five six",
		"10. one two three four five":                "10. one two three\n    four five",
		"> one two three four five":                  "│ one two three four\n│ five",
		"日本語のテキストです。折り返します":                          "日本語のテキストで\nす。折り返します",
		"[see](https://example.com/a/long/path) now": "see\n(https://example.com/a/long/path)\nnow",
		"```go\none two three four five\n\n\tx\n```": "╭─ go\none two three four five\n\n    x\n╰─",
		"|a|b|\n|-|-|\n|1|2|":                        "a  b\n─  ─\n1  2",
		"|a|b|\n|-|-|\n|0123456789|0123456789|":      "a: 0123456789\nb: 0123456789",
	} {
		if got := unstyled(Terminal{Columns: 20}.Markdown(markdown)); got != want {
			t.Errorf("%q became\n%s\nwant\n%s", markdown, got, want)
		}
	}
}

func TestTerminalStylesEachLineOnItsOwn(t *testing.T) {
	if got := (Terminal{Columns: 4}).Markdown("**one two**"); !slices.Equal(got, []string{"\x1b[1mone\x1b[22m", "\x1b[1mtwo\x1b[22m"}) {
		t.Errorf("got %q", got)
	}
}

func TestTerminalPassesNoControlCharacter(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b[2J", "&#27;", "&#x9b;", "\u009b", "\x9b", "\r", "\a", "\t", "\n", " ", "```", "`", "[a](", ")", "> ", "- ", "|", "|-|\n", "**", "x"})
	proptest.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		terminal := Terminal{Columns: rapid.IntRange(1, 30).Draw(t, "columns"), Colour: true}
		shown := unstyled(append(terminal.Markdown(source), terminal.Text(source)...))
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
			t.Fatalf("shows %q", shown)
		}
	})
}

func TestTerminalFoldsToItsWidthAndLosesNothing(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"a ", "word ", "é ", "世", " ", "\n", "🎉"})).Draw(t, "pieces"), "")
		columns := rapid.IntRange(16, 40).Draw(t, "columns")
		lines := Terminal{Columns: columns}.Text(source)
		for _, line := range lines {
			if displayWidth(strings.TrimRight(line, " ")) > columns && len(strings.Fields(line)) > 1 {
				t.Fatalf("%q is too wide", line)
			}
		}
		if got, want := strings.Fields(strings.Join(lines, "\n")), strings.Fields(source); strings.Join(got, "") != strings.Join(want, "") {
			t.Fatalf("shows %q", lines)
		}
	})
}
