package config

import (
	"reflect"
	"slices"
	"strings"

	"claw/internal/text"
)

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
