package tcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// Telnet's commands (RFC 854). Claw never starts a negotiation, since nc would print it.
const (
	firstVerb = 0xEC // RFC 1184 adds four below subEnd
	subEnd    = 0xF0
	subBegin  = 0xFA
	will      = 0xFB
	wont      = 0xFC
	do        = 0xFD
	dont      = 0xFE
	command   = 0xFF // never part of UTF-8
)

const (
	endOfFile = 0x04
	escape    = 0x1B
	del       = 0x7F
)

// A lineReader reads lines as nc, telnet and PuTTY send them.
type lineReader struct {
	in      *bufio.Reader
	answer  func([]byte) error // to a negotiation
	afterCR bool

	left int   // bytes that the line may still take
	err  error // the first, which stays
}

func newLineReader(in io.Reader, answer func([]byte) error) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(in, 2048), answer: answer}
}

var errLong = errors.New("long line")

// next returns 0 after an error.
func (r *lineReader) next() (b byte) {
	r.left--
	if r.left < 0 && r.err == nil {
		r.err = errLong
	}
	if r.err == nil {
		b, r.err = r.in.ReadByte()
	}
	return b
}

// more reports whether the client has already sent more than was read.
func (r *lineReader) more() bool {
	if r.afterCR && r.in.Buffered() == 1 {
		rest, _ := r.in.Peek(1) // it is buffered
		return rest[0] != '\n' && rest[0] != 0
	}
	return r.in.Buffered() > 0
}

// read returns a line without the space around it. All that the client sends for it counts towards limit.
func (r *lineReader) read(limit int) (string, error) {
	var line []byte
	r.left = limit + len("\n")
	for {
		b := r.next()
		afterCR := r.afterCR
		r.afterCR = b == '\r'
		switch {
		case errors.Is(r.err, errLong):
			return "", reason(fmt.Sprintf("a line is longer than %d KiB", limit>>10))
		case errors.Is(r.err, io.EOF) && len(line) > 0: // the last line needs no end
			return lineText(line)
		case r.err != nil:
			return "", r.err
		case afterCR && (b == '\n' || b == 0):
			r.left++
		case b == '\r' || b == '\n':
			return lineText(line)
		case b == command:
			r.negotiate()
		case b == escape:
			r.skipKey()
		case b == '\b' || b == del: // some clients send each key as it is pressed
			_, size := utf8.DecodeLastRune(line)
			line = line[:len(line)-size]
		case b == endOfFile && len(line) == 0:
			r.err = io.EOF
		case b < ' ' && b != '\t':
			return "", errBinary
		default:
			line = append(line, b)
		}
	}
}

func lineText(line []byte) (string, error) {
	if !utf8.Valid(line) {
		return "", errBinary
	}
	return strings.TrimSpace(strings.TrimPrefix(string(line), "\uFEFF")), nil
}

// negotiate takes one telnet command, and refuses any option.
func (r *lineReader) negotiate() {
	switch verb := r.next(); {
	case r.err != nil:
	case verb == do:
		r.refuse(wont)
	case verb == will:
		r.refuse(dont)
	case verb == wont || verb == dont:
		r.next()
	case verb == subBegin:
		for r.err == nil {
			if r.next() == command && r.next() == subEnd {
				return
			}
		}
	case verb == command || verb < firstVerb:
		r.err = errBinary
	}
}

func (r *lineReader) refuse(verb byte) {
	if option := r.next(); r.err == nil {
		r.err = r.answer([]byte{command, verb, option})
	}
}

// skipKey drops what an arrow key or a paste leaves in a line.
func (r *lineReader) skipKey() {
	b := r.next()
	if b == '[' || b == 'O' {
		b = r.next()
		for ' ' <= b && b < '@' { // the sequence's parameters, up to its final letter
			b = r.next()
		}
	}
	partOfKey := ' ' <= b && b <= del
	if r.err == nil && !partOfKey {
		_ = r.in.UnreadByte() // it has just been read
	}
}
