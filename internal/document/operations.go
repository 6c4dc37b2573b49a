package document

import (
	"encoding/hex"
	"iter"
	"net/url"
	"strconv"
	"strings"
)

// The PDF library's own reader of page content and of fonts' tables stops at a picture
// in the text, and never returns from a string that was cut off. Hence this one.

const (
	spaces     = "\x00\t\n\f\r "
	delimiters = spaces + "()<>[]{}/%"
)

// An operand is a number, or else a string or a name.
type operand struct {
	number  float64
	text    string
	inArray bool
}

// operations yields each operator of a page's content with its operands, among
// which an array's elements stand like any other. It takes whatever it is given.
func operations(content string) iter.Seq2[string, []operand] {
	return func(yield func(string, []operand) bool) {
		var operands []operand
		var inArray bool
		for rest := content; rest != ""; {
			var token string
			switch first := rest[0]; {
			case first == '%':
				_, rest = cutBefore(rest, "\r\n")
			case strings.HasPrefix(rest, "<<"):
				rest = rest[2:]
			case first == '<':
				token, rest, _ = strings.Cut(rest[1:], ">")
				operands = append(operands, operand{text: fromHex(token), inArray: inArray})
			case first == '(':
				token, rest = cutLiteral(rest[1:])
				operands = append(operands, operand{text: token})
			case first == '/':
				token, rest = cutBefore(rest[1:], delimiters)
				name, _ := url.PathUnescape(strings.ReplaceAll(token, "#", "%")) // a malformed one names nothing
				operands = append(operands, operand{text: name})
			case first == '[' || first == ']':
				inArray, rest = first == '[', rest[1:]
			case strings.IndexByte(delimiters, first) >= 0:
				rest = rest[1:]
			case strings.IndexByte("+-.0123456789", first) >= 0:
				token, rest = cutBefore(rest, delimiters)
				number, _ := strconv.ParseFloat(token, 64) // a malformed one is 0
				operands = append(operands, operand{number: number})
			default:
				token, rest = cutBefore(rest, delimiters)
				if token == "ID" {
					rest = afterPicture(rest)
				}
				if !yield(token, operands) {
					return
				}
				operands = operands[:0]
			}
		}
	}
}

// cutBefore cuts s where the first of some bytes stands, or at its end.
func cutBefore(s, bytes string) (before, rest string) {
	for i := range len(s) {
		if strings.IndexByte(bytes, s[i]) >= 0 {
			return s[:i], s[i:]
		}
	}
	return s, ""
}

func fromHex(digits string) string {
	digits = strings.Join(strings.Fields(digits), "")
	decoded, _ := hex.DecodeString(digits + "0") // a lone last digit is filled up; what is malformed is left out
	return string(decoded)
}

// cutLiteral reads a string up to the parenthesis that closes it.
func cutLiteral(s string) (literal, rest string) {
	var out []byte
	for depth := 1; s != ""; {
		c := s[0]
		s = s[1:]
		switch c {
		case '\\':
			out, s = appendEscaped(out, s)
			continue
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth == 0 {
			break
		}
		out = append(out, c)
	}
	return string(out), s
}

// appendEscaped reads what follows a backslash.
func appendEscaped(out []byte, s string) (_ []byte, rest string) {
	start := s[:min(len(s), 3)]
	if octal := strings.TrimSuffix(start, strings.TrimLeft(start, "01234567")); octal != "" {
		code, _ := strconv.ParseUint(octal, 8, 16)
		return append(out, byte(code)), s[len(octal):]
	}
	if s == "" || s[0] == '\r' || s[0] == '\n' { // the string goes on in the next line
		return out, strings.TrimPrefix(strings.TrimPrefix(s, "\r"), "\n")
	}
	if i := strings.IndexByte("nrtbf", s[0]); i >= 0 {
		return append(out, "\n\r\t\b\f"[i]), s[1:]
	}
	return append(out, s[0]), s[1:]
}

// afterPicture skips a picture's bytes. Only an "EI" that text follows marks their end.
func afterPicture(s string) string {
	binary := func(r rune) bool { return r > '~' || r < '\t' }
	for s != "" {
		_, s, _ = strings.Cut(s, "EI")
		next := s[:min(len(s), 8)]
		if strings.IndexAny(next, spaces) == 0 && !strings.ContainsFunc(next, binary) {
			break
		}
	}
	return s
}
