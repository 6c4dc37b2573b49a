package api

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func TestSearchShowsAWordInAnyLetterCaseWhereverItStands(t *testing.T) {
	// Some of these letters change their length in bytes with their case.
	prose := rapid.StringOfN(rapid.RuneFrom([]rune("ab İıȺⱥ語\n")), 0, 400, -1)
	proptest.Check(t, func(t *rapid.T) {
		word := rapid.StringOfN(rapid.RuneFrom([]rune("xÄжςȾ")), 1, 8, -1).Draw(t, "word")
		said := prose.Draw(t, "before") + word + prose.Draw(t, "after")
		typed := fold(strings.ToUpper(word))
		if found := excerpt(said, []string{typed}); !strings.Contains(found, word) {
			t.Fatalf("the excerpt is %q", found)
		}
		if found := excerpt(said, []string{typed, "absent"}); found != "" {
			t.Fatalf("a message without one of the words gives %q", found)
		}
	})
}
