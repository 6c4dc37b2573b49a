package tcp

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

// readAll returns the lines that are not empty, what was answered, and why the input ended if not at its end.
func readAll(in io.Reader) (lines []string, answered string, err error) {
	reader := newLineReader(in, func(answer []byte) error {
		answered += string(answer)
		return nil
	})
	for {
		line, err := reader.read(1 << 10)
		if errors.Is(err, io.EOF) {
			return lines, answered, nil
		} else if err != nil {
			return lines, answered, err
		} else if line != "" {
			lines = append(lines, line)
		}
	}
}

func TestLinesAsClientsSendThem(t *testing.T) {
	full, tooLong := strings.Repeat("a", 1<<10), reason("a line is longer than 1 KiB")
	for name, c := range map[string]struct {
		in, lines, answered string
		err                 error
	}{
		"line ends":           {in: "a\nb\r\nc\r\x00d\re", lines: "a|b|c|d|e"},
		"PuTTY's greeting":    {in: "\xff\xfb\x1f\xff\xfd\x01\xff\xfe\x03\xff\xfc\x05hi\r\n", lines: "hi", answered: "\xff\xfe\x1f\xff\xfc\x01"},
		"sub-negotiation":     {in: "h\xff\xfa\x1f\x00\xff\xff\xf0\n\xff\xf0i\n", lines: "hi"},
		"telnet's Ctrl-C":     {in: "\xff\xf4\xff\xfd\x06hi\n", lines: "hi", answered: "\xff\xfc\x06"},
		"backspace":           {in: "\bgrüß\b\x7fün\n", lines: "grün"},
		"arrow keys":          {in: "a\x1b[A\x1bOB\x1b[200~b\x1b\nc\n", lines: "ab|c"},
		"Ctrl-D":              {in: "a\n\x04b\n", lines: "a"},
		"at the limit":        {in: full + "\r\n" + full + "\r\n", lines: full + "|" + full},
		"past the limit":      {in: full + "a\n", err: tooLong},
		"endless negotiation": {in: "\xff\xfa" + full, err: tooLong},
		"endless backspaces":  {in: strings.Repeat("a\b", 1<<10), err: tooLong},
		"a TLS greeting":      {in: "\x16\x03\x01", err: errBinary},
		"UTF-16":              {in: "\xff\xfeh\x00i\x00", err: errBinary},
		"a literal 255":       {in: "a\nb\xff\xff\n", lines: "a", err: errBinary},
	} {
		lines, answered, err := readAll(iotest.OneByteReader(strings.NewReader(c.in)))
		if got := strings.Join(lines, "|"); got != c.lines || answered != c.answered || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %q, %v", name, got, answered, err)
		}
	}
}

func TestHalfALineOfABrokenConnectionIsNotTaken(t *testing.T) {
	lines, _, err := readAll(io.MultiReader(strings.NewReader("status\nunpair 3"), iotest.ErrReader(io.ErrClosedPipe)))
	if !slices.Equal(lines, []string{"status"}) || err == nil {
		t.Fatalf("got %q, %v", lines, err)
	}
}

func TestTelnetCommandsAnywhereChangeNoText(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`[a-z🦀é]([\pL\pN\pP \t]{0,20}[!-~])?`)).Draw(t, "lines")
		var sent []byte
		for _, line := range want {
			for _, b := range []byte(line) {
				sent = append(append(sent, b), rapid.SampledFrom([]string{"", "", "\xff\xf1", "\xff\xfd\n", "\xff\xfa\x18\r\xff\xf0"}).Draw(t, "command")...)
			}
			sent = append(sent, rapid.SampledFrom([]string{"\n", "\r\n", "\r\x00"}).Draw(t, "end")...)
		}
		if got, _, err := readAll(iotest.HalfReader(strings.NewReader(string(sent)))); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
