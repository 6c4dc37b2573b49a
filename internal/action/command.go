package action

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/text"
)

// Command reads the call's message as a command. It returns nil if the message is for the agent.
func (r *Registry) Command(call *Call) *Invocation {
	if call.Message.Literal {
		return nil
	}
	line, slash := strings.CutPrefix(strings.TrimSpace(call.Message.Text), "/")
	words := &Words{line}
	name := strings.ToLower(words.until(unicode.IsSpace))
	a := r.commands[name]
	if a == nil {
		if !slash || !isWord(name) || r.ForAgent != nil && r.ForAgent(call, name) {
			return nil
		}
		return &Invocation{registry: r, Err: r.unknownCommand(call.User.Rank, name)}
	}
	if !slash && (a.Bare == nil || len(call.Message.Files) > 0 || !a.Bare(call)) {
		return nil
	}
	v := r.invoke(a, func(args reflect.Value) error { return fromWords(args, words) })
	if v.Err != nil {
		if !slash {
			return nil
		}
		v.Err = fmt.Errorf("%w\nUsage: %s", v.Err, strings.TrimSpace("/"+a.Name+" "+a.Usage))
	}
	return v
}

// isWord tells "/stauts" from "/etc/hosts".
func isWord(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}

func (r *Registry) unknownCommand(rank chat.Rank, name string) error {
	var names []string
	for _, a := range r.Commands(rank) {
		names = append(append(names, a.Name), a.Aliases...)
	}
	return chat.Failed.Because(fmt.Sprintf("Unknown command /%s. Did you mean /%s? /help lists them all.", name, text.Nearest(name, names)))
}

func fromWords(args reflect.Value, words *Words) error {
	if parser, ok := reflect.TypeAssert[Parser](args.Addr()); ok {
		if err := parser.Parse(words); err != nil {
			return err
		}
	} else if err := fromFields(args, words); err != nil {
		return err
	}
	if !words.Done() {
		return fmt.Errorf("unexpected %q", text.Line(words.Rest(), 40))
	}
	return nil
}

func fromFields(args reflect.Value, words *Words) error {
	all := parameters(args.Type())
	flags := slices.DeleteFunc(slices.Clone(all), func(p parameter) bool { return p.Tag.Get("cmd") != "flag" })
	for _, p := range all {
		style := p.Tag.Get("cmd")
		if style == "flag" || style == "-" {
			continue
		}
		if err := readFlags(args, flags, words); err != nil {
			return err
		}
		if words.Done() {
			if p.required {
				return errors.New(p.name + " is missing")
			}
			continue
		}
		var typed string
		var err error
		if style == "rest" {
			typed = words.Rest()
		} else if typed, err = words.Next(); err != nil {
			return err
		}
		if err := p.set(args, typed); err != nil {
			return err
		}
	}
	return readFlags(args, flags, words)
}

func readFlags(args reflect.Value, flags []parameter, words *Words) error {
	for len(flags) > 0 {
		name, ok := words.Flag()
		if !ok {
			break
		}
		i := slices.IndexFunc(flags, func(p parameter) bool { return strings.EqualFold(p.name, strings.ReplaceAll(name, "-", "")) })
		if i < 0 {
			return fmt.Errorf("there is no flag --%s", text.Line(name, 40))
		}
		value := "true"
		if jsonType(flags[i].Type) != "boolean" {
			var err error
			if value, err = words.Next(); err != nil {
				return err
			} else if value == "" {
				return fmt.Errorf("--%s needs a value", name)
			}
		}
		if err := flags[i].set(args, value); err != nil {
			return err
		}
	}
	return nil
}

type toolLine struct {
	name  string
	pairs [][2]string
}

func (t *toolLine) Parse(words *Words) error {
	if words.Done() {
		return errors.New("name a tool")
	}
	t.name = strings.ToLower(words.until(unicode.IsSpace))
	for !words.Done() {
		pair, err := words.pair()
		if err != nil {
			return err
		}
		t.pairs = append(t.pairs, pair)
	}
	return nil
}

func (r *Registry) toolCommand() *Action {
	return New(Spec{
		Name: "tool", Usage: "NAME key=value …", Help: "Run a tool without the model",
		Permission: access.Permission{Name: "tools:run", Rank: chat.Guest},
		Bare: func(call *Call) bool { // "tool recommendations?" is a question
			words := strings.Fields(call.Message.Text)
			return len(words) > 2 || len(words) == 2 && r.tools[strings.ToLower(words[1])] != nil
		},
	}, func(ctx context.Context, call *Call, line toolLine) (any, error) {
		v := r.unknownTool(call.User.Rank, line.name)
		if a := r.tools[line.name]; a != nil {
			v = r.invoke(a, func(args reflect.Value) error { return fromPairs(args, line.pairs) })
		}
		result, err := v.Run(ctx, call)
		if err != nil {
			return fmt.Sprintf("[FAIL] %s: %v", text.Line(line.name, 64), err), context.Cause(ctx)
		}
		return fmt.Sprintf("[OK] %s: %s", line.name, ForPeople(result)), nil
	})
}
