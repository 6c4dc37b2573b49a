package chat

import (
	"strings"
	"unicode"
)

// CutMention takes the first "@name", in any letter case, out of a text.
func CutMention(text, name string) (rest string, found bool) {
	for at, r := range text {
		end := at + 1 + len(name)
		if r != '@' || name == "" || end > len(text) || !strings.EqualFold(text[at+1:end], name) ||
			at > 0 && isName(text[at-1:at]) || end < len(text) && isName(text[end:end+1]) {
			continue
		}
		before, after := strings.TrimRight(text[:at], " "), text[end:]
		if before == "" {
			after = strings.TrimLeft(after, ",:")
		}
		return strings.TrimSpace(before + after), true
	}
	return text, false
}

// LooksLikeCommand reports whether a text begins with a word such as "/status", which in a group addresses Claw.
func LooksLikeCommand(text string) bool {
	return strings.HasPrefix(text, "/") && isName(strings.Fields(text)[0][1:])
}

// isName reports whether s could be a username or a command's name.
func isName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}
