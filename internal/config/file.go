package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"claw/internal/text"
)

// A file is a TOML text that can say on which line a key stands.
type file struct{ path, content string }

func (f file) decode(into any) error {
	err := toml.NewDecoder(strings.NewReader(f.content)).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		key := strings.Join(first.Key(), ".")
		return fmt.Errorf("%s:%d: unknown key %s; did you mean %s?", f.path, line, key, nearestKey(first.Key()))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		key, problem := f.explain(bad, line)
		return fmt.Errorf("%s:%d: %s: %s", f.path, line, key, problem)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

// explain names the key that the parser stumbled on, and words the problem for people.
func (f file) explain(bad *toml.DecodeError, line int) (key, problem string) {
	key, problem = strings.Join(bad.Key(), "."), strings.TrimPrefix(bad.Error(), "toml: ")
	wrongType := strings.Contains(problem, "cannot ")
	if key == "" && !wrongType { // the line is no TOML
		typed := strings.Split(f.content, "\n")[line-1]
		if strings.Contains(problem, "U+00") && strings.ContainsAny(typed, "\u00a0“”‘’") { // the parser names only their first byte
			problem = "holds a no-break space or a curly quote; type a plain one"
		}
		key, _, _ = strings.Cut(typed, "=") // the value may be a secret
		return text.Line(key, 40), problem
	}
	for found, at := range f.keys { // the value may stand on a later line than its key
		if at <= line {
			key = found
		}
	}
	if want := wanted(strings.Split(key, ".")); want != "" && wrongType {
		problem = "must be " + want
	}
	return key, problem
}

// keys yields each table and key with its line, up to the first syntax error.
func (f file) keys(yield func(key string, line int) bool) {
	var parser unstable.Parser
	parser.Reset([]byte(f.content))
	table := ""
	for parser.NextExpression() {
		node, key, line := parser.Expression(), "", 0
		for part := node.Key(); part.Next(); {
			key, line = join(key, string(part.Node().Data)), parser.Shape(part.Node().Raw).Start.Line
		}
		if node.Kind == unstable.KeyValue {
			key = join(table, key)
		} else {
			table = key
		}
		if !yield(key, line) {
			return
		}
	}
}

// line is where a key stands, or 0.
func (f file) line(key string) int {
	for found, line := range f.keys {
		if strings.EqualFold(found, key) {
			return line
		}
	}
	return 0
}

// blame places an error on its key's line or, where the key is missing, on its section's.
func (f file) blame(bad *keyError) error {
	for parts := strings.Split(bad.key, "."); len(parts) > 0; parts = parts[:len(parts)-1] {
		if line := f.line(strings.Join(parts, ".")); line > 0 {
			return fmt.Errorf("%s:%d: %w", f.path, line, bad)
		}
	}
	return fmt.Errorf("%s: %w", f.path, bad)
}
