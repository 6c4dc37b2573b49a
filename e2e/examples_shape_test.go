package e2e

import (
	"regexp"
	"strings"
	"testing"

	"claw/e2e/rig"
)

// An example is a line that a user types, and the shape of the whole answer.
//
// In a shape, <KIND> stands for anything of that kind (see shapeKind), and <NAME=KIND> also
// remembers it. Later lines and shapes get it back as <NAME>.
type example struct {
	line, shape string
	// needs is the permission without which the line is refused, where a guest lacks it.
	needs string
}

func shapeKind(kind string) string {
	return map[string]string{
		"n":      `\d[\d,]*(?:\.\d+)?`,
		"code":   `\d{6}`,
		"id":     `[0-9a-f]{8}`,
		"uuid":   `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
		"task":   `remote-\d{8}T\d{15}`,
		"minute": `\d{4}-\d\d-\d\d \d\d:\d\d`,
		"second": `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`,
		"word":   `[^\s"]+`,
		"text":   `.*`,
		"fields": `[^{}]*`, // of a flat JSON object
		"any":    `(?s:.*)`,
		"lines":  `(?:\n.*)*?`, // after the end of a line
	}[kind]
}

// A notebook holds what shapes have remembered, by name.
type notebook struct {
	values map[string]string
	folded bool // the answers come from a screen that may begin a new line at any space
}

func newNotebook() *notebook { return &notebook{values: map[string]string{}} }

// fill puts what is remembered in the place of each <NAME>.
func (n *notebook) fill(text string) string {
	for name, value := range n.values {
		text = strings.ReplaceAll(text, "<"+name+">", value)
	}
	return text
}

// fits reports whether all of an answer has a shape, and if so remembers what the shape names.
func (n *notebook) fits(answer, shape string) bool {
	gap := regexp.MustCompile(`<(?:(\w+)=)?(\w+)>`)
	pattern := regexp.QuoteMeta(n.fill(shape))
	if n.folded {
		pattern = strings.ReplaceAll(pattern, " ", `(?: |\n *)`)
	}
	pattern = gap.ReplaceAllStringFunc(pattern, func(found string) string {
		parts := gap.FindStringSubmatch(found)
		name, kind := parts[1], shapeKind(parts[2])
		if name == "" {
			return "(?:" + kind + ")"
		}
		return "(?P<" + name + ">" + kind + ")"
	})
	whole := regexp.MustCompile("^" + pattern + "\n?$")
	found := whole.FindStringSubmatch(answer)
	for i := range found {
		if name := whole.SubexpNames()[i]; name != "" {
			n.values[name] = found[i]
		}
	}
	return found != nil
}

// wantShape fails the test unless all of an answer has a shape.
func wantShape(t *testing.T, answer, shape string) {
	t.Helper()
	if !newNotebook().fits(answer, shape) {
		t.Fatalf("got:\n%s\nwant:\n%s", answer, shape)
	}
}

// A keyboard types a line, and returns once complete accepts what has come of the answer.
type keyboard func(line string, complete func(answer string) bool)

// listening is the keyboard of a channel on which the answer comes in pieces.
func listening(talker rig.Talker) keyboard {
	return func(line string, complete func(string) bool) {
		talker.Say(line)
		for answer := talker.Hear(); !complete(answer); {
			answer += talker.Hear()
		}
	}
}

// asking is the keyboard of a function that returns the whole answer.
func asking(t *testing.T, ask func(line string) string) keyboard {
	return func(line string, complete func(string) bool) {
		if !complete(ask(line)) {
			t.Fatal("the answer has another shape")
		}
	}
}

// walk types each example, and wants its answer.
func (n *notebook) walk(t *testing.T, enter keyboard, examples ...example) {
	t.Helper()
	var current example
	var got string
	defer func() {
		if t.Failed() {
			t.Logf("%s\ngot:\n%s\nwant:\n%s", n.fill(current.line), got, n.fill(current.shape))
		}
	}()
	for _, current = range examples {
		got = ""
		enter(n.fill(current.line), func(answer string) bool {
			got = answer
			return n.fits(answer, current.shape)
		})
	}
}

func TestAShapeFitsOnlyAWholeAnswer(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]bool{
		"Code: 123456 (1,024.5)\nend":       true,
		"Code: 123456 (7)\nmore\nend\n":     true,
		"Code: 12345 (7)\nend":              false,
		"Code: 123456 (7) and more\nend":    false,
		"first\nCode: 123456 (7)\nend":      false,
		"Code: 123456 (7)\nend\nand beyond": false,
	} {
		notes := newNotebook()
		if got := notes.fits(answer, "Code: <digits=code> (<n>)<lines>\nend"); got != want || want && notes.fill("<digits>") != "123456" {
			t.Errorf("%q: got %v and %v", answer, got, notes)
		}
	}
}
