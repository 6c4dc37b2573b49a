package action

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Words is what is left of a command line. It takes the quotes and dashes
// that a phone's keyboard substitutes for the plain ones.
type Words struct{ rest string }

// Done reports whether the line is used up.
func (w *Words) Done() bool {
	w.rest = strings.TrimLeftFunc(w.rest, unicode.IsSpace)
	return w.rest == ""
}

// Rest takes all that is left, as it was typed.
func (w *Words) Rest() string {
	rest := strings.TrimSpace(w.rest)
	w.rest = ""
	return rest
}

// Next takes one word, or "" at the end. A word in quotes may hold spaces,
// and within plain double quotes \" and \n stand for a quote and a new line.
func (w *Words) Next() (string, error) {
	if w.Done() {
		return "", nil
	}
	return w.value()
}

func (w *Words) value() (string, error) {
	opening, size := utf8.DecodeRuneInString(w.rest)
	var closing string
	switch opening {
	case '"':
		closing = `"`
	case '\'':
		closing = `'`
	case '“', '”', '„', '«':
		closing = `”“»"`
	case '‘', '’':
		closing = `’‘'`
	default:
		return w.until(unicode.IsSpace), nil
	}
	const escapes, escaped = `"\n`, "\"\\\n"
	var word strings.Builder
	for rest := w.rest[size:]; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		rest = rest[size:]
		next, _ := utf8.DecodeRuneInString(rest)
		if i := strings.IndexRune(escapes, next); r == '\\' && opening == '"' && i >= 0 {
			r, rest = rune(escaped[i]), rest[1:]
		} else if strings.ContainsRune(closing, r) && (rest == "" || unicode.IsSpace(next)) {
			w.rest = rest
			return word.String(), nil
		}
		word.WriteRune(r)
	}
	return "", errors.New("a quote is not closed")
}

func (w *Words) until(stop func(rune) bool) string {
	end := strings.IndexFunc(w.rest, stop)
	if end < 0 {
		end = len(w.rest)
	}
	word := w.rest[:end]
	w.rest = w.rest[end:]
	return word
}

// Flag takes "--name" or "--name=" if that comes next, and returns the name in lower case.
func (w *Words) Flag() (name string, ok bool) {
	w.Done()
	for _, dashes := range []string{"--", "—", "–", "−−"} {
		if rest, ok := strings.CutPrefix(w.rest, dashes); ok && rest != "" && unicode.IsLetter(rune(rest[0])) && rest[0] < utf8.RuneSelf {
			w.rest = rest
			name = w.until(func(r rune) bool { return r == '=' || unicode.IsSpace(r) })
			w.rest = strings.TrimPrefix(w.rest, "=")
			return strings.ToLower(name), true
		}
	}
	return "", false
}

// pair takes key=value.
func (w *Words) pair() (pair [2]string, err error) {
	pair[0] = w.until(func(r rune) bool { return r == '=' || unicode.IsSpace(r) })
	rest, ok := strings.CutPrefix(w.rest, "=")
	if !ok || pair[0] == "" {
		return pair, errors.New("write each argument as key=value, with quotes around a value that has spaces")
	}
	w.rest = rest
	pair[1], err = w.value()
	return pair, err
}
