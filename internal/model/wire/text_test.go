package wire

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func TestReasoningInTagsNeverShowsHoweverTheStreamIsCut(t *testing.T) {
	const same = "="
	for written, want := range map[string]string{
		"<think>plan < 3</think>\n\nHello":              "Hello",
		"\n<thought>a</thought><think>b</think> Hi <b>": "Hi <b>",
		"One.\n<thinking>more\n</thinking>\nTwo.":       "One.\nTwo.",
		"<think>never finished":                         "",
		"Models write <think> tags.":                    same,
		"```\n<think>\nsample\n</think>\n```":           same,
		"<th>é</th>\n<thin":                             same,
	} {
		if want == same {
			want = written
		}
		proptest.Check(t, func(t *rapid.T) {
			var streamed strings.Builder
			text := Text{OnText: func(piece string) { streamed.WriteString(piece) }}
			for rest := written; rest != ""; {
				n := rapid.IntRange(1, len(rest)).Draw(t, "piece")
				if err := text.Add(rest[:n]); err != nil {
					t.Fatal(err)
				}
				rest = rest[n:]
			}
			if got := text.Finish(); got != want || streamed.String() != want {
				t.Fatalf("%q gave %q, streamed as %q", written, got, streamed.String())
			}
		})
	}
}

func TestReasoningThatTheTemplateOpenedIsCutFromTheFinalText(t *testing.T) {
	text := Text{OnText: func(string) {}}
	if err := text.Add("Let me see.\n</think>\n\nHello"); err != nil || text.Finish() != "Hello" {
		t.Error(text.Finish(), err)
	}
}
