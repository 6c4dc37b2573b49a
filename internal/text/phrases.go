package text

import (
	"slices"
	"strings"
)

// Mentions reports whether s holds one of the phrases, in any letter case.
func Mentions(s string, phrases ...string) bool {
	s = strings.ToLower(s)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(s, strings.ToLower(phrase)) })
}
