package memory

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"claw/internal/proptest"
	"claw/internal/store/storetest"
)

func textOf(pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOf(rapid.SampledFrom(pieces)), func(chosen []string) string { return strings.Join(chosen, "") })
}

func TestPassagesAreSmallWholeAndComplete(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := textOf(" ", "\n", "\n\n", ". ", "。", "\u3000", strings.Repeat("字", 170), strings.Repeat("a", 301), "😀").Draw(t, "text")
		cut := passages(s)
		for _, passage := range cut {
			if passage == "" || len(passage) > maxChunk || !utf8.ValidString(passage) {
				t.Fatalf("passage %q", passage)
			}
		}
		squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
		if squeeze(strings.Join(cut, "")) != squeeze(s) {
			t.Fatalf("got %q", cut)
		}
	})
}

func TestAnyNoteIsSavedFoundAndForgottenAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, storetest.Open(t))
	markdown := textOf("\n", "\n\n", "- ", "* ", "# ", "```", "  ", "\t", "\r\n", "word", "字", "1. ")
	proptest.Check(t, func(t *rapid.T) {
		before := strings.ReplaceAll(markdown.Draw(t, "file"), "\r", "") + "\n"
		f.put(notesFile, before)
		saved, err := f.Save(t.Context(), f.call.Space, markdown.Draw(t, "start")+" needle "+markdown.Draw(t, "end"))
		if err != nil {
			t.Fatal(err)
		}
		if found := f.search("needle"); len(found) != 1 || found[0] != saved {
			t.Fatalf("saved %v, found %v", saved, found)
		}
		if err := f.forget(saved.ID); err != nil || strings.TrimSpace(f.file(notesFile)) != strings.TrimSpace(before) {
			t.Fatalf("the file holds %q, %v", f.file(notesFile), err)
		}
	})
}

func TestBestIsTheTopOfAFullSort(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		r := ranking{scores: rapid.SliceOf(rapid.SampledFrom([]float32{0, 0.5, 1, 2, 3})).Draw(t, "scores")}
		var want []int
		for place, score := range slices.Backward(r.scores) {
			if score > 0 {
				want = append(want, place)
			}
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(r.scores[b], r.scores[a]) })
		if got := r.best(4); !slices.Equal(got, want[:min(4, len(want))]) {
			t.Fatalf("got %v of %v", got, want)
		}
	})
}

func TestBytesKeepTheCosine(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 40).Draw(t, "length")
		floats := rapid.SliceOfN(rapid.Float32Range(-1, 1), n, n)
		a, b := append(floats.Draw(t, "a"), 0.5), append(floats.Draw(t, "b"), -0.5)
		var ab, aa, bb float64
		for i := range a {
			ab, aa, bb = ab+float64(a[i]*b[i]), aa+float64(a[i]*a[i]), bb+float64(b[i]*b[i])
		}
		if got, want := newVector(quantise(a)).cosine(newVector(quantise(b))), ab/math.Sqrt(aa*bb); math.Abs(float64(got)-want) > 0.05 {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestDatesInAQuery(t *testing.T) {
	wednesday := time.Date(2024, 3, 13, 15, 0, 0, 0, time.UTC)
	for query, want := range map[string]string{
		"on 7 May, 2023":       "2023-05-07 2023-05-08",
		"May 7th 2023":         "2023-05-07 2023-05-08",
		"the 2nd of June":      "2024-06-02 2024-06-03",
		"2023-12-31":           "2023-12-31 2024-01-01",
		"in December 2022":     "2022-12-01 2023-01-01",
		"in May":               "2024-05-01 2024-06-01",
		"during 2021":          "2021-01-01 2022-01-01",
		"yesterday":            "2024-03-12 2024-03-13",
		"last week":            "2024-03-04 2024-03-11",
		"last month":           "2024-02-01 2024-03-01",
		"May I see code 4711?": "0001-01-01 0001-01-01",
	} {
		p := periodOf(words(query), wednesday)
		if got := fmt.Sprint(p.from.Format(time.DateOnly), " ", p.to.Format(time.DateOnly)); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
	if june := periodOf(words("in June"), wednesday); june.holds(wednesday.AddDate(-3, 3, 0)) != 1 || june.holds(wednesday) != 0 {
		t.Error("a month without a year must hold that month of every year, and no other")
	}
}
