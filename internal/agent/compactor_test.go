package agent

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"claw/internal/model"
	"claw/internal/proptest"
)

func TestACutNeverPartsACallFromItsResult(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var log []*Entry
		words := func() string { return strings.Repeat("word ", rapid.IntRange(0, 300).Draw(t, "words")) }
		for range rapid.IntRange(1, 6).Draw(t, "turns") {
			log = append(log, &Entry{Kind: User, Text: words()})
			for range rapid.IntRange(0, 3).Draw(t, "steps") {
				log = append(log, &Entry{Kind: Assistant, Detail: Detail{Calls: []model.Call{{Args: words()}}}},
					&Entry{Kind: Tool, Detail: Detail{Results: []model.Result{{Text: words()}}}})
			}
			log = append(log, &Entry{Kind: Assistant, Text: words()})
		}
		log = log[:rapid.IntRange(1, len(log)).Draw(t, "so far")]
		keep := rapid.IntRange(0, 3000).Draw(t, "keep")
		at := cut(log, keep)
		if at > 0 && len(log[at-1].Calls) > 0 {
			t.Fatalf("cut after the call at %d", at-1)
		}
		if log[len(log)-1].Kind == User && at == len(log) {
			t.Fatal("cut the message that is to be answered")
		}
		kept := 0
		for _, e := range log[at:] {
			kept += e.measure().guess
		}
		if kept > keep && at < len(log)-1 {
			t.Fatalf("kept %d tokens of %d", kept, keep)
		}
	})
}

func TestPiecesFitAndMakeUpTheWhole(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		rest, tokens := rapid.StringOfN(rapid.RuneFrom([]rune("abc \né世😀")), 0, 3000, -1).Draw(t, "text"), rapid.IntRange(16, 400).Draw(t, "tokens")
		for rest != "" {
			piece := within(rest, tokens)
			if piece == "" || !strings.HasPrefix(rest, piece) || !utf8.ValidString(piece) || sizeOf(piece).guess > tokens+1 {
				t.Fatalf("piece %q of %d tokens", piece, sizeOf(piece).guess)
			}
			rest = rest[len(piece):]
		}
	})
}
