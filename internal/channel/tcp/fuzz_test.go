package tcp

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzLines(f *testing.F) {
	f.Add([]byte("status\r\n\xff\xfd\x06he\bllo\r\x00\xff\xfa\x18x\xff\xf0é\x1b[A\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		lines, answered, err := readAll(bytes.NewReader(input))
		slowly, answeredSlowly, errSlowly := readAll(iotest.OneByteReader(bytes.NewReader(input)))
		if !slices.Equal(lines, slowly) || answered != answeredSlowly || (err == nil) != (errSlowly == nil) {
			t.Fatalf("whole: %q, %v; byte by byte: %q, %v", lines, err, slowly, errSlowly)
		}
		if strings.ContainsAny(strings.Join(lines, ""), "\r\n\x00") || len(answered) > len(input) {
			t.Fatalf("read %q and answered %q", lines, answered)
		}
	})
}
