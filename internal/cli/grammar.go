package cli

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A command is a struct, and its fields' tags declare the rest to cobra:
//
//	cmd:""       a subcommand; with default:"", the one that runs when none is named
//	arg:""       a word of the line, or all that are left for a []string; optional:"" if it may be missing
//	(neither)    a flag; xor:"NAME" excludes the others of that name
//
// along with name, help, group, short, placeholder and enum. Parsers that find a command's
// methods by reflection keep the linker from dropping any unused method, which costs 4 MB.
type runner interface{ Run(*env) error }

// A declaration fills a cobra command from a struct.
type declaration struct {
	*cobra.Command
	env       *env
	arguments []argument
	exclusive map[string][]string
}

type argument struct {
	name     string
	value    reflect.Value
	optional bool
}

// declare returns the cobra command for a struct.
func declare(e *env, cmd *cobra.Command, target reflect.Value) *cobra.Command {
	d := &declaration{Command: cmd, env: e, exclusive: map[string][]string{}}
	cmd.Flags().SortFlags = false
	d.fields(target)
	for _, names := range d.exclusive {
		cmd.MarkFlagsMutuallyExclusive(names...)
	}
	if r, ok := reflect.TypeAssert[runner](target.Addr()); ok {
		cmd.Args = func(_ *cobra.Command, words []string) error { return d.fill(words) }
		cmd.RunE = func(*cobra.Command, []string) error {
			if err := r.Run(e); err != nil {
				return runError{err}
			}
			return nil
		}
	} else if cmd.RunE == nil {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(*cobra.Command, []string) error { return errors.New("a command is missing") }
	}
	return cmd
}

// A runError is the error of a command, as opposed to one of its line.
type runError struct{ error }

func (r runError) Unwrap() error { return r.error }

func (d *declaration) fields(target reflect.Value) {
	for field, value := range target.Fields() {
		has := func(tag string) bool {
			_, ok := field.Tag.Lookup(tag)
			return ok
		}
		name, help := field.Tag.Get("name"), field.Tag.Get("help")
		if name == "" {
			name = dashed(field.Name)
		}
		switch {
		case field.Anonymous:
			d.fields(value)
		case has("cmd"):
			d.subcommand(declare(d.env, &cobra.Command{Use: name, Short: help, GroupID: field.Tag.Get("group")}, value), has("default"))
		case has("arg"):
			d.argument(argument{strings.ToUpper(name), value, has("optional")}, help, field.Tag.Get("enum"))
		default:
			d.flag(name, help, field.Tag, value)
		}
	}
}

// dashed turns SessionID into session-id.
func dashed(name string) string {
	var b strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) && unicode.IsLower(rune(name[i-1])) {
			b.WriteByte('-')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

func (d *declaration) subcommand(sub *cobra.Command, usual bool) {
	if sub.GroupID != "" && !d.ContainsGroup(sub.GroupID) {
		d.AddGroup(&cobra.Group{ID: sub.GroupID, Title: sub.GroupID + ":"})
	}
	d.AddCommand(sub)
	if usual {
		d.RunE = sub.RunE
		d.Flags().AddFlagSet(sub.Flags())
		d.Args = cobra.NoArgs
	}
}

func (d *declaration) argument(a argument, help, choices string) {
	d.arguments = append(d.arguments, a)
	shown := a.name
	if a.value.Kind() == reflect.Slice {
		shown += "…"
	}
	if a.optional {
		shown = "[" + shown + "]"
	}
	d.Use += " " + shown
	d.Long = cmp.Or(d.Long, d.Short)
	if help != "" {
		d.Long += "\n\n" + a.name + ": " + help
	}
	if choices != "" {
		d.ValidArgs = strings.Split(choices, ",")
	}
}

// fill hands the line's words to the arguments.
func (d *declaration) fill(words []string) error {
	if err := cobra.OnlyValidArgs(d.Command, words); err != nil {
		return err
	}
	for _, a := range d.arguments {
		if len(words) == 0 && a.optional {
			break
		} else if len(words) == 0 {
			return fmt.Errorf("%s is missing", a.name)
		}
		switch target := a.value.Addr().Interface().(type) {
		case *[]string:
			*target = words
			return nil
		case *string:
			*target = words[0]
		case *float64:
			var err error
			if *target, err = strconv.ParseFloat(words[0], 64); err != nil {
				return fmt.Errorf("%s must be a number", a.name)
			}
		}
		words = words[1:]
	}
	if len(words) > 0 {
		return fmt.Errorf("unexpected argument %q", words[0])
	}
	return nil
}

func (d *declaration) flag(name, help string, tag reflect.StructTag, value reflect.Value) {
	flags, short := d.Flags(), tag.Get("short")
	switch target := value.Addr().Interface().(type) {
	case *bool:
		flags.BoolVarP(target, name, short, false, help)
	case *string:
		flags.StringVarP(target, name, short, "", help)
	case *int:
		flags.IntVarP(target, name, short, 0, help)
	case *uint32:
		flags.Uint32VarP(target, name, short, 0, help)
	case **bool:
		flags.VarP(choice{target}, name, short, help)
	default:
		panic("no flag of type " + value.Type().String())
	}
	if flag, placeholder := flags.Lookup(name), tag.Get("placeholder"); placeholder != "" {
		flag.Value = named{flag.Value, placeholder}
	}
	if group := tag.Get("xor"); group != "" {
		d.exclusive[group] = append(d.exclusive[group], name)
	}
}

// named shows a flag's value under a name of its own in the help.
type named struct {
	pflag.Value
	placeholder string
}

func (n named) Type() string { return n.placeholder }

// A choice is a flag that takes true or false, and is true if it stands alone.
type choice struct{ value **bool }

func (choice) Type() string   { return "[true|false]" }
func (choice) String() string { return "" }

func (c choice) Set(typed string) error {
	value, err := strconv.ParseBool(typed)
	*c.value = &value
	if err != nil {
		return errors.New("must be true or false")
	}
	return nil
}

// spellOut replaces what is short for something else in a command line.
func spellOut(root *cobra.Command, args []string) []string {
	if len(args) > 0 && (args[0] == "--connect" || args[0] == "--version") {
		args[0] = args[0][len("--"):]
	}
	cmd, _, err := root.Find(args)
	if err != nil {
		return args
	}
	for i, arg := range args {
		hasValue := i+1 < len(args) && !strings.HasPrefix(args[i+1], "-")
		if isChoice(cmd, arg) && !hasValue {
			args[i] += "=true"
		} else if cmd.Name() == "send" && isDashedText(arg) {
			args[i] = " " + arg // so that it is no flag; it is trimmed again
		}
	}
	return args
}

func isChoice(cmd *cobra.Command, arg string) bool {
	name, isFlag := strings.CutPrefix(arg, "--")
	flag := cmd.Flags().Lookup(name)
	return isFlag && flag != nil && flag.Value.Type() == choice{}.Type()
}

// isDashedText reports whether an argument is a message such as "- milk" or "-5", and no short flag.
func isDashedText(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, " \n0123456789")
}
