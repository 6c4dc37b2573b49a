package chat

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func TestTypewriterShowsARetriedAnswerOnce(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("ab é世\n"))))
		answer := pieces.Draw(t, "answer")
		var typewriter Typewriter
		var shown strings.Builder
		for range rapid.IntRange(0, 4).Draw(t, "attempts") {
			for _, piece := range answer[:rapid.IntRange(0, len(answer)).Draw(t, "reach")] {
				shown.WriteString(typewriter.Type(Event{Kind: Wrote, Text: piece}))
			}
			shown.WriteString(typewriter.Type(Event{Kind: Rewound}))
		}
		whole, differs := strings.Join(answer, ""), rapid.Bool().Draw(t, "differs")
		if differs {
			whole = strings.Join(pieces.Draw(t, "other"), "") + " end"
		}
		shown.WriteString(typewriter.Finish(whole))
		if got := shown.String(); !utf8.ValidString(got) || !differs && got != whole || differs && !strings.HasSuffix(got, "end") {
			t.Fatalf("showed %q for %q", got, whole)
		}
	})
}
