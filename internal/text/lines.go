package text

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrLongLine stands for a line that Lines has skipped.
var ErrLongLine = errors.New("the line is too long")

// Lines yields the lines of input as UTF-8, without their ends. One of more than limit bytes is never held whole:
// ErrLongLine comes in its place, and the rest follows. Any other error is the last thing yielded.
func Lines(input io.Reader, limit int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		reader := bufio.NewReaderSize(decoding(input), limit+len("\r\n"))
		for {
			line, err := readLine(reader, limit)
			if err == io.EOF || !yield(line, err) {
				return
			}
			if err != nil && !errors.Is(err, ErrLongLine) {
				return
			}
		}
	}
}

// decoding obeys a byte order mark. To look for one, the decoder waits for three bytes, which a typed "y" does not bring.
func decoding(input io.Reader) io.Reader {
	reader := bufio.NewReader(input)
	if first, err := reader.Peek(1); err == nil && first[0] < utf8.RuneSelf {
		return reader
	}
	return transform.NewReader(reader, encoding.BOMOverride(transform.Nop))
}

func readLine(reader *bufio.Reader, limit int) (string, error) {
	start, err := reader.ReadSlice('\n')
	if len(start) == 0 {
		return "", err
	}
	line := strings.TrimSuffix(strings.TrimSuffix(string(start), "\n"), "\r")
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = reader.ReadSlice('\n')
	}
	switch {
	case err != nil && err != io.EOF:
		return "", err
	case len(line) > limit:
		return "", ErrLongLine
	}
	return line, nil
}
