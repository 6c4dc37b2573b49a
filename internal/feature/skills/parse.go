package skills

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"claw/internal/text"
)

const (
	fileName       = "SKILL.md"
	maxFile        = 512 << 10
	maxFrontMatter = 32 << 10
	maxDescription = 1024
)

// A manifest is what a SKILL.md says of itself.
type manifest struct {
	name, description, emoji string
	systems                  []string
	programs, anyProgram     []string
	variables, settings      []string
	byUser, byModel          bool
}

// split parts a SKILL.md into its front matter and its instructions.
func split(file []byte) (front, body string, err error) {
	first, rest, _ := strings.Cut(strings.TrimSpace(text.Decode(file)), "\n")
	if strings.TrimSpace(first) != "---" {
		return "", "", errors.New("it does not start with front matter (a line of ---)")
	}
	end := 0
	for line := range strings.Lines(rest) {
		if strings.TrimRightFunc(line, unicode.IsSpace) == "---" {
			return rest[:end], strings.TrimSpace(rest[end+len(line):]), nil
		}
		end += len(line)
	}
	return "", "", errors.New("its front matter has no closing line of ---")
}

// parse is lenient, as the format asks: only a skill with no description or unreadable YAML is refused.
func parse(file []byte, folder string) (manifest, error) {
	m := manifest{name: normalName(folder)}
	front, _, err := split(file)
	if err != nil {
		return m, err
	} else if len(front) > maxFrontMatter {
		return m, fmt.Errorf("its front matter is longer than %d KiB", maxFrontMatter>>10)
	}
	var top any
	front = "\n" + strings.ReplaceAll(front, "\u00a0", " ") // so that errors count lines as the file does
	if err := yaml.Unmarshal([]byte(front), &top); err != nil && yaml.Unmarshal([]byte(quoteValues(front)), &top) != nil {
		return m, fmt.Errorf("its front matter is not YAML: %s", text.Line(strings.TrimPrefix(err.Error(), "yaml: "), 200))
	}
	m.name = cmp.Or(normalName(scalar(field(top, "name"))), m.name)
	m.description = text.Line(scalar(field(top, "description")), maxDescription)
	if m.description == "" {
		return m, errors.New("its front matter has no description")
	}
	m.byUser, m.byModel = boolean(field(top, "user-invocable"), true), !boolean(field(top, "disable-model-invocation"), false)

	metadata := field(top, "metadata")
	needs := field(metadata, "openclaw")
	if needs == nil {
		needs = field(metadata, "clawdbot")
	}
	m.emoji, m.systems = text.Line(scalar(field(needs, "emoji")), 32), list(field(needs, "os"))
	if requires := field(needs, "requires"); !boolean(field(needs, "always"), false) {
		m.programs, m.anyProgram = list(field(requires, "bins")), list(field(requires, "anyBins"))
		m.variables, m.settings = list(field(requires, "env")), list(field(requires, "config"))
	}
	return m, nil
}

// quoteValues mends the usual mistake: a colon or a bracket in a value without quotes.
func quoteValues(front string) string {
	lines := strings.Split(strings.ReplaceAll(front, "\t", "  "), "\n")
	for i, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "name", "description", "argument-hint", "compatibility", "license":
			if value = strings.TrimSpace(value); value != "" && !strings.ContainsAny(value[:1], `"'|>`) {
				indent := key[:len(key)-len(strings.TrimLeft(key, " "))]
				lines[i] = key + ": >-\n" + indent + " " + value
			}
		}
	}
	return strings.Join(lines, "\n")
}

// field looks into a mapping, in any letter case. The mapping may be JSON inside a string.
func field(mapping any, key string) any {
	if quoted, ok := mapping.(string); ok {
		_ = yaml.Unmarshal([]byte(quoted), &mapping) // else it has no fields
	}
	fields, _ := mapping.(map[string]any)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(fields))) { // of two spellings, always the lower-case one
		if strings.EqualFold(name, key) {
			return fields[name]
		}
	}
	return nil
}

func scalar(value any) string {
	if value == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

func boolean(value any, unset bool) bool {
	switch strings.ToLower(scalar(value)) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0":
		return false
	}
	return unset
}

func list(value any) (words []string) {
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	for _, item := range items {
		words = append(words, strings.FieldsFunc(scalar(item), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	}
	return words
}

// normalName makes a name fit for a command and a folder: "My PDF_Tool" is "my-pdf-tool".
func normalName(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.TrimRight(text.Head(strings.Join(words, "-"), 64), "-…")
}
