package text

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrLongLine stands for a line that Lines has skipped.
var ErrLongLine = errors.New("the line is too long")

// An Input is a line without its end or, in its place, an error.
type Input struct {
	Text string
	Err  error
}

// Lines reads input in a goroutine until it or ctx ends, and then closes the channel. A line of more than limit bytes is
// never held whole: ErrLongLine comes in its place, and the rest follows. Any other error comes last.
func Lines(ctx context.Context, input io.Reader, limit int) <-chan Input {
	lines := make(chan Input)
	go func() {
		defer close(lines)
		reader := bufio.NewReaderSize(decoding(input), limit+len("\r\n"))
		for {
			line, err := readLine(reader, limit)
			if errors.Is(err, io.EOF) {
				return
			}
			select {
			case lines <- Input{line, err}:
			case <-ctx.Done():
				return
			}
			if err != nil && !errors.Is(err, ErrLongLine) {
				return
			}
		}
	}()
	return lines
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
