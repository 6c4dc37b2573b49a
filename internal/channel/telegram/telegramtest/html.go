package telegramtest

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// htmlToken matches the tags and entities that Telegram knows, and text without either.
// It leaves out a link whose address Telegram would silently drop.
var htmlToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[^<>&]+|&(?:lt|gt|amp|quot|#[0-9]+);|</([a-z-]+)>` +
		`|<(b|strong|i|em|u|ins|s|strike|del|code|pre|blockquote|tg-spoiler)>` +
		`|<(a) href="(?i:https?)://[^"<>/]*\.[^"<>]*">|<(code) class="language-[^"<>]+">)`)
})

// ParseHTML checks a text against the rules of parse_mode "HTML", and returns what a person would read.
func ParseHTML(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", errors.New("text must be encoded in UTF-8")
	}
	var shown strings.Builder
	var open []string
	for at := 0; at < len(text); {
		token := htmlToken().FindStringSubmatch(text[at:])
		if token == nil {
			return "", fmt.Errorf("unsupported markup at byte offset %d", at)
		}
		switch closes, opens := token[1], token[2]+token[3]+token[4]; {
		case opens != "":
			inCode := slices.Contains(open, "code") || slices.Contains(open, "pre") && opens != "code"
			if inCode || (opens == "a" || opens == "blockquote") && slices.Contains(open, opens) {
				return "", fmt.Errorf("tag %q cannot be nested at byte offset %d", opens, at)
			}
			open = append(open, opens)
		case closes == "":
			shown.WriteString(html.UnescapeString(token[0]))
		case len(open) == 0 || open[len(open)-1] != closes:
			return "", fmt.Errorf("unmatched end tag at byte offset %d", at)
		default:
			open = open[:len(open)-1]
		}
		at += len(token[0])
	}
	if len(open) > 0 {
		return "", fmt.Errorf("can't find end tag corresponding to start tag %q", open[0])
	}
	return shown.String(), nil
}
