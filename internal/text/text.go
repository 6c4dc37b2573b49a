// Package text holds the few string helpers that several parts of Claw share.
package text

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns a file as an editor saved it into UTF-8 with LF line ends.
func Decode(file []byte) string {
	// The decoder replaces what it cannot read, so it has no error to report.
	decoded, _, _ := transform.Bytes(transform.Chain(encoding.BOMOverride(transform.Nop), encoding.UTF8.NewDecoder()), file)
	return strings.ReplaceAll(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r", "\n")
}

// Clean makes s safe to store: valid UTF-8 without NUL, which PostgreSQL refuses.
func Clean(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "")
}

// Printable drops the control characters that a terminal would obey.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, s)
}

// Head is the start of s: at most limit bytes, and an ellipsis where more followed.
func Head(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "…"
}

// Tail is the end of s: at most limit bytes, and an ellipsis where more came before.
func Tail(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return "…" + strings.ToValidUTF8(s[len(s)-limit:], "")
}

// Line is the start of s on one printable line.
func Line(s string, limit int) string {
	return Head(strings.Join(strings.Fields(Printable(s)), " "), limit)
}

// Mentions reports whether s holds one of the phrases, in any letter case.
func Mentions(s string, phrases ...string) bool {
	s = strings.ToLower(s)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(s, strings.ToLower(phrase)) })
}

// Number writes a number with commas between its thousands.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count writes a number of things, as in "1 chunk" and "1,200 chunks".
func Count[N int | int64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return Number(int(n)) + " " + thing
}

// Nearest is the candidate that word most resembles, or "" if there is none.
func Nearest(word string, candidates []string) string {
	if len(candidates) == 0 {
		return ""
	}
	word = strings.ToLower(Head(word, 64))
	return slices.MinFunc(candidates, func(a, b string) int {
		return levenshtein.ComputeDistance(word, a) - levenshtein.ComputeDistance(word, b)
	})
}
