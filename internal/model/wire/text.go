package wire

import "strings"

// maxText is several times what the largest output limit can hold.
const maxText = 2 << 20

// A Text gathers the visible text of an answer as it streams. It leaves out
// the reasoning that some models write between tags such as <think>, where one
// opens a line outside a code block.
type Text struct {
	OnText func(string)

	shown   strings.Builder
	held    string // may be the start of a tag
	closing string // the tag that ends the reasoning under way
	begun   bool   // there is more than white space since the start or the last reasoning
	fences  int    // of code blocks, in shown[:counted]
	counted int
}

// Add takes the next piece of the answer.
func (t *Text) Add(piece string) error {
	if t.shown.Len()+len(piece) > maxText {
		return TooLong()
	}
	rest, from := t.held+piece, t.shown.Len()
	for t.held = ""; rest != ""; {
		if t.closing != "" {
			rest = t.skip(rest)
		} else {
			rest = t.show(rest)
		}
	}
	if t.shown.Len() > from {
		t.OnText(t.shown.String()[from:])
	}
	return nil
}

// skip drops reasoning, and returns what follows it.
func (t *Text) skip(s string) (rest string) {
	_, rest, closed := strings.Cut(s, t.closing)
	if closed {
		t.closing, t.begun = "", false
	} else {
		t.held = s[max(len(s)-len(t.closing), 0):]
	}
	return rest
}

// show takes text as far as the next possible tag, and returns what follows.
func (t *Text) show(s string) (rest string) {
	if !t.begun {
		if s = strings.TrimLeft(s, " \t\r\n"); s == "" {
			return ""
		}
	}
	opensLine := !t.begun || strings.HasSuffix(t.shown.String(), "\n")
	if s[0] == '<' && opensLine && !t.inCode() {
		for _, tag := range [...]string{"<think>", "<thinking>", "<thought>"} {
			if rest, opened := strings.CutPrefix(s, tag); opened {
				t.closing = "</" + tag[1:]
				return rest
			}
			if strings.HasPrefix(tag, s) {
				t.held = s
				return ""
			}
		}
	}
	end := len(s)
	if i := strings.IndexByte(s[1:], '<'); i >= 0 {
		end = i + 1
	}
	t.shown.WriteString(s[:end])
	t.begun = true
	return s[end:]
}

// inCode is called only at the start of a line, so never parts a fence.
func (t *Text) inCode() bool {
	t.fences += strings.Count(t.shown.String()[t.counted:], "```")
	t.counted = t.shown.Len()
	return t.fences%2 == 1
}

// Finish returns the whole text.
func (t *Text) Finish() string {
	if t.closing == "" && t.held != "" {
		t.shown.WriteString(t.held)
		t.OnText(t.held)
	}
	// Some chat templates open the tag in the prompt, so that only its end is seen.
	reasoning, answer, found := strings.Cut(t.shown.String(), "\n</think>")
	if found && !strings.Contains(reasoning, "<think>") && strings.Count(reasoning, "```")%2 == 0 {
		return strings.TrimLeft(answer, " \t\r\n")
	}
	return t.shown.String()
}
