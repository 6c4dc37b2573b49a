package memory

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxChunk is the size of a chunk in bytes: a long paragraph, which the smallest embedding models still read whole.
const maxChunk = 1000

// passages cuts text into chunks, at the strongest break that leaves each at least half full.
func passages(s string) []string {
	var all []string
	for s = strings.TrimSpace(s); s != ""; {
		end := len(s)
		if end > maxChunk {
			end = lastBreak(s)
		}
		all = append(all, strings.TrimSpace(s[:end]))
		s = strings.TrimLeftFunc(s[end:], unicode.IsSpace)
	}
	return all
}

func lastBreak(s string) int {
	for _, mark := range []string{"\n\n", "\n", ". ", "。", " ", "，", ","} {
		if i := strings.LastIndex(s[maxChunk/2:maxChunk], mark); i >= 0 {
			return maxChunk/2 + i + len(mark)
		}
	}
	end := maxChunk
	for end > maxChunk-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return end
}

// A note is a paragraph or an outermost list item of a Markdown file.
type note struct {
	heading, text string
	start, end    int // in the file, its bullet and last line end included
}

func notesOf(file string) []note {
	var all []note
	var heading string
	var end int
	var open, fenced bool
	for line := range strings.Lines(file) {
		start := end
		end += len(line)
		_, bulleted := cutBullet(line)
		indented := line[0] == ' ' || line[0] == '\t'
		continues := open || (indented && len(all) > 0 && all[len(all)-1].heading == heading)
		switch {
		case fenced:
		case strings.TrimSpace(line) == "":
			open = false
			continue
		case strings.HasPrefix(line, "#") && strings.HasPrefix(strings.TrimLeft(line, "#"), " "):
			heading, open = strings.TrimSpace(strings.TrimLeft(line, "#")), false
			continue
		case bulleted || !continues:
			all = append(all, note{heading: heading, start: start})
		}
		open, all[len(all)-1].end = true, end
		if strings.HasPrefix(line, "```") {
			fenced = !fenced && strings.Contains(file[end-1:], "\n```") // one left open must not swallow the notes after it
		}
	}
	for i, n := range all {
		content, _ := cutBullet(file[n.start:n.end])
		all[i].text = strings.TrimSpace(content)
	}
	return all
}

func cutBullet(s string) (rest string, ok bool) {
	if s == "" || !strings.Contains("-*+", s[:1]) {
		return s, false
	}
	if gap, size := utf8.DecodeRuneInString(s[1:]); gap == '\t' || unicode.Is(unicode.Zs, gap) {
		return s[1+size:], true
	}
	return s, false
}

// speakerOf returns the name in a message that begins "Name: ", as those of groups and pasted chats do.
func speakerOf(message string) string {
	name, _, ok := strings.Cut(message[:min(len(message), 40)], ": ")
	if !ok || strings.Count(name, " ") > 2 || strings.Contains(name, "\n") {
		return ""
	}
	return name
}
