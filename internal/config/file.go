package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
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
		problem := strings.TrimPrefix(bad.Error(), "toml: ")
		if key := strings.Join(bad.Key(), "."); strings.Contains(problem, "cannot ") || key != "" {
			for found, at := range f.keys { // the value may stand on a later line than its key
				if at <= line {
					key = found
				}
			}
			if want := wanted(strings.Split(key, ".")); want != "" && strings.Contains(problem, "cannot ") {
				problem = "must be " + want
			}
			return fmt.Errorf("%s:%d: %s: %s", f.path, line, key, problem)
		}
		typed := strings.Split(f.content, "\n")[line-1]
		if strings.Contains(problem, "U+00") && strings.ContainsAny(typed, "\u00a0“”‘’") { // the parser names only their first byte
			problem = "holds a no-break space or a curly quote; type a plain one"
		}
		key, _, _ := strings.Cut(typed, "=") // the value may be a secret
		return fmt.Errorf("%s:%d: %s: %s", f.path, line, text.Line(key, 40), problem)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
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

// Keys yields every key and section that the file may hold, with "*" where the owner chooses a name.
func Keys(yield func(key string, kind reflect.Type) bool) {
	var walk func(t reflect.Type, key string) bool
	walk = func(t reflect.Type, key string) bool {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if key != "" && !yield(key, t) {
			return false
		}
		switch {
		case t.Kind() == reflect.Map:
			return walk(t.Elem(), join(key, "*"))
		case t.Kind() == reflect.Struct && t != reflect.TypeFor[Duration]():
			for _, field := range reflect.VisibleFields(t) {
				if name := field.Tag.Get("toml"); name != "" && name != "-" && !walk(field.Type, join(key, name)) {
					return false
				}
			}
		}
		return true
	}
	walk(reflect.TypeFor[Config](), "")
}

// fill puts the names that the owner chose into a key's stars.
func fill(pattern string, typed []string) string {
	parts := strings.Split(pattern, ".")
	for i := range min(len(parts), len(typed)) {
		if parts[i] == "*" {
			parts[i] = typed[i]
		}
	}
	return strings.Join(parts, ".")
}

// nearestKey prefers a key of the same name in another section, since a misplaced key is the commonest slip.
func nearestKey(typed []string) string {
	var all []string
	for key := range Keys {
		if strings.HasPrefix(key, typed[0]+".") {
			key = fill(key, typed)
		}
		if !strings.HasSuffix(key, "*") {
			all = append(all, strings.ReplaceAll(key, "*", "NAME"))
		}
	}
	name := "." + strings.ToLower(typed[len(typed)-1])
	if moved := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !strings.HasSuffix(key, name) }); len(moved) > 0 {
		all = moved
	}
	return text.Nearest(strings.Join(typed, "."), all)
}

// wanted describes the type of value that a key takes.
func wanted(typed []string) string {
	for key, t := range Keys {
		if !strings.EqualFold(fill(key, typed), strings.Join(typed, ".")) {
			continue
		}
		switch t.Kind() {
		case reflect.String:
			return "text in quotes"
		case reflect.Bool:
			return "true or false"
		case reflect.Int, reflect.Int64:
			return "a whole number"
		case reflect.Float64:
			return "a number"
		case reflect.Slice:
			if t.Elem().Kind() == reflect.String {
				return `a list such as ["a", "b"]`
			}
			return "a list of numbers such as [1, 2]"
		}
	}
	return ""
}
