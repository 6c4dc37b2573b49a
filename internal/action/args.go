package action

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"claw/internal/text"
)

// A parameter is one field of an action's arguments.
type parameter struct {
	reflect.StructField
	name     string
	required bool
}

func parameters(args reflect.Type) []parameter {
	var all []parameter
	for field := range args.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			all = append(all, parameter{field, name, options == ""})
		}
	}
	return all
}

func (p parameter) choices() []string {
	return strings.FieldsFunc(p.Tag.Get("enum"), func(r rune) bool { return r == ',' })
}

// set reads a value as a person types it.
func (p parameter) set(args reflect.Value, typed string) error {
	field := args.FieldByIndex(p.Index)
	kind := jsonType(p.Type)
	switch kind {
	case "string":
		quoted, _ := json.Marshal(typed) // a string always encodes
		typed = string(quoted)
	case "boolean":
		typed = strings.ToLower(typed)
	}
	if json.Unmarshal([]byte(typed), field.Addr().Interface()) != nil {
		return fmt.Errorf("%s must be %s", p.name, map[string]string{
			"string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number", "array": "a JSON list", "object": "a JSON object",
		}[kind])
	}
	return nil
}

func jsonType(t reflect.Type) string {
	if t == reflect.TypeFor[json.RawMessage]() {
		return "object"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return jsonType(t.Elem())
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	case reflect.Int, reflect.Int64:
		return "integer"
	case reflect.Float64:
		return "number"
	case reflect.Slice:
		return "array"
	}
	return "object"
}

// Schema is the JSON Schema of the action's arguments.
func (a *Action) Schema() json.RawMessage {
	type schema struct {
		Type        string            `json:"type"`
		Description string            `json:"description,omitempty"`
		Enum        []string          `json:"enum,omitempty"`
		Items       *schema           `json:"items,omitempty"`
		Properties  map[string]schema `json:"properties,omitzero"`
		Required    []string          `json:"required,omitempty"`
	}
	root := schema{Type: "object", Properties: map[string]schema{}}
	for _, p := range parameters(a.args) {
		property := schema{Type: jsonType(p.Type), Description: p.Tag.Get("help"), Enum: p.choices()}
		if property.Type == "array" {
			property.Items = &schema{Type: jsonType(p.Type.Elem())}
		}
		root.Properties[p.name] = property
		if p.required {
			root.Required = append(root.Required, p.name)
		}
	}
	encoded, _ := json.Marshal(root) // plain data always encodes
	return encoded
}

func fromJSON(args reflect.Value, arguments string) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(arguments), "{}")), &given); err != nil {
		return fmt.Errorf("the arguments are not a JSON object: %w", err)
	}
	for _, p := range parameters(args.Type()) {
		value, ok := given[p.name]
		if !ok || string(value) == "null" {
			if p.required {
				return errors.New(p.name + " is required")
			}
			continue
		}
		// Models quote numbers and objects often enough to accept that.
		typed := string(value)
		_ = json.Unmarshal(value, &typed)
		if jsonType(p.Type) == "string" && p.Type.Kind() == reflect.String {
			args.FieldByIndex(p.Index).SetString(typed)
		} else if err := p.set(args, typed); err != nil {
			return err
		}
	}
	return nil
}

// fromPairs reads key=value words.
func fromPairs(args reflect.Value, pairs [][2]string) error {
	all := parameters(args.Type())
	given := map[string]bool{}
	for _, pair := range pairs {
		i := slices.IndexFunc(all, func(p parameter) bool { return strings.EqualFold(p.name, pair[0]) })
		if i < 0 {
			var names []string
			for _, p := range all {
				names = append(names, p.name)
			}
			return fmt.Errorf("there is no argument %q; the arguments are: %s", text.Line(pair[0], 40), strings.Join(names, ", "))
		}
		if err := all[i].set(args, pair[1]); err != nil {
			return err
		}
		given[all[i].name] = true
	}
	for _, p := range all {
		if p.required && !given[p.name] {
			return errors.New(p.name + " is required")
		}
	}
	return nil
}

func checkEnums(args reflect.Value) error {
	for _, p := range parameters(args.Type()) {
		choices, field := p.choices(), args.FieldByIndex(p.Index)
		if len(choices) == 0 || field.String() == "" && !p.required {
			continue
		}
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, field.String()) })
		if i < 0 {
			return fmt.Errorf("%s %q is not one of %s", p.name, text.Line(field.String(), 40), strings.Join(choices, ", "))
		}
		field.SetString(choices[i])
	}
	return nil
}
