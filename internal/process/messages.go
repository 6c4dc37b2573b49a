package process

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// A TooLargeError is the limit that a child's message has passed, in bytes.
type TooLargeError int

func (e TooLargeError) Error() string {
	return fmt.Sprintf("it sent a message larger than %d MiB", int(e)>>20)
}

// ReadMessages reads a child's output to its end: JSON objects, one a line, among which children print
// banners and logs. take reports whether an object is a message, and noise gets the rest.
// Neither may keep its argument.
func ReadMessages(out io.Reader, limit int, take func(object []byte) bool, noise func([]byte)) error {
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, limit)
	for lines.Scan() {
		rest := lines.Bytes()
		// Noise that lacks a line end runs into the next message.
		if start := bytes.IndexByte(rest, '{'); start >= 0 && take(rest[start:]) {
			rest = rest[:start]
		}
		if rest = bytes.TrimSpace(rest); len(rest) > 0 {
			noise(rest)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return TooLargeError(limit)
	}
	return nil // a pipe fails only once it is closed
}
