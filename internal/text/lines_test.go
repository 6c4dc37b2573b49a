package text

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	encoding "golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func allLines(input io.Reader, limit int) (lines []string) {
	for line := range Lines(context.Background(), input, limit) {
		if line.Err != nil {
			line.Text = line.Err.Error()
		}
		lines = append(lines, line.Text)
	}
	return lines
}

func TestLinesAreTheSameHoweverTheyAreSaved(t *testing.T) {
	const limit = 20
	proptest.Check(t, func(t *rapid.T) {
		lines := append(rapid.SliceOfN(rapid.StringMatching(`[a é]{0,30}`), 0, 5).Draw(t, "lines"), "last")
		end := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		saved := strings.Join(lines, end) + rapid.SampledFrom([]string{"", end}).Draw(t, "last end")
		switch rapid.IntRange(0, 2).Draw(t, "encoding") {
		case 1:
			saved = "\ufeff" + saved
		case 2:
			saved, _ = encoding.UTF16(encoding.LittleEndian, encoding.UseBOM).NewEncoder().String(saved)
		}
		for i, line := range lines {
			if len(line) > limit {
				lines[i] = ErrLongLine.Error()
			}
		}
		if got := allLines(iotest.OneByteReader(strings.NewReader(saved)), limit); !slices.Equal(got, lines) {
			t.Fatalf("got %q, want %q", got, lines)
		}
	})
}

func TestAFailedReadEndsTheLinesAndYieldsNoHalfOne(t *testing.T) {
	input := io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(errors.New("broken")))
	if got := allLines(input, 100); !slices.Equal(got, []string{"whole", "broken"}) {
		t.Fatalf("got %q", got)
	}
}

func TestAShortFirstLineDoesNotWaitForMore(t *testing.T) {
	input, keyboard := io.Pipe()
	defer input.Close()
	go io.WriteString(keyboard, "y\n") //nolint:errcheck // it is read below
	if line := <-Lines(t.Context(), input, 100); line != (Input{Text: "y"}) {
		t.Fatalf("got %+v", line)
	}
}
