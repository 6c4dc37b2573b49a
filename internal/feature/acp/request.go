package acp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"claw/internal/action"
	"claw/internal/text"
)

// maxArguments bounds all of a request but its message, in bytes.
const maxArguments = 8000

// A request is the tool's arguments, and what the command's words come to.
type request struct {
	Action       string `json:"action" enum:"attach,detach,status,close,cancel,mode,model,steer,btw"`
	Driver       string `json:"driver,omitempty"`
	Cwd          string `json:"cwd,omitempty"`
	Mode         string `json:"mode,omitempty"`
	Session      string `json:"session,omitempty"`
	Model        string `json:"model,omitempty" help:"or list"`
	Message      string `json:"message,omitempty"`
	StayAttached bool   `json:"stayAttached,omitempty"`
}

func (r *request) is(actions ...string) bool { return slices.Contains(actions, r.Action) }

func (r *request) listsModels() bool {
	return r.is("model") && (r.Model == "" || strings.EqualFold(r.Model, "list"))
}

// Parse implements action.Parser.
func (r *request) Parse(words *action.Words) error {
	subcommand, err := words.Next()
	r.Action = cmp.Or(strings.ToLower(subcommand), "status")
	switch r.Action {
	case "attach":
		err = r.parseAttach(words)
	case "mode":
		r.Mode, err = phrase(words)
	case "model":
		r.Model, err = phrase(words)
	case "steer":
		err = r.parseSteer(words)
	case "btw":
		r.Message = words.Rest()
	}
	return err
}

func (r *request) parseSteer(words *action.Words) error {
	ahead := *words // a message may begin with a dash too
	if flag, _ := ahead.Flag(); plainDashes(flag) == "stay-attached" {
		*words, r.StayAttached = ahead, true
	} else if strings.HasPrefix(flag, "stay") {
		return errNoFlag(flag)
	}
	r.Message = words.Rest()
	return nil
}

func (r *request) parseAttach(words *action.Words) (err error) {
	for err == nil && !words.Done() {
		if name, isFlag := words.Flag(); isFlag {
			err = r.parseAttachFlag(name, words)
		} else if r.Driver == "" {
			r.Driver, err = words.Next()
		} else {
			break // the grammar refuses what is left
		}
	}
	return err
}

func (r *request) parseAttachFlag(name string, words *action.Words) (err error) {
	value := map[string]*string{"cwd": &r.Cwd, "mode": &r.Mode, "session": &r.Session, "model": &r.Model}[name]
	switch {
	case value == nil:
		return errNoFlag(name)
	case name == "cwd":
		*value, err = phrase(words)
	default:
		*value, err = words.Next()
	}
	if err == nil && *value == "" {
		return fmt.Errorf("--%s needs a value", name)
	}
	return err
}

func errNoFlag(name string) error { return fmt.Errorf("there is no flag --%s", text.Line(name, 40)) }

// plainDashes undoes what a phone's keyboard makes of a hyphen.
func plainDashes(typed string) string {
	return strings.NewReplacer("–", "-", "—", "-", "‑", "-").Replace(typed)
}

// phrase takes the words up to the next flag, so that a name with spaces needs no quotes.
func phrase(words *action.Words) (string, error) {
	var taken []string
	for !words.Done() {
		ahead := *words
		if _, isFlag := ahead.Flag(); isFlag {
			break
		}
		word, err := words.Next()
		if err != nil {
			return "", err
		}
		taken = append(taken, word)
	}
	return strings.Join(taken, " "), nil
}

// Check implements action.Checker.
func (r *request) Check() error {
	switch {
	case r.is("mode") && r.Mode == "":
		return errors.New("name a mode: agent, plan or ask")
	case r.is("steer", "btw") && strings.TrimSpace(r.Message) == "":
		return errors.New(r.Action + " needs a message")
	case len(r.Driver)+len(r.Cwd)+len(r.Mode)+len(r.Session)+len(r.Model) > maxArguments:
		return errors.New("an argument is longer than any name or path")
	}
	return nil
}

// Refine lets past the queue what must work while the agent does.
func (r *request) Refine(spec *action.Spec) {
	if r.listsModels() || r.is("status", "cancel", "close", "btw") {
		spec.Mode = action.Aside
	}
	spec.Streams = r.is("steer")
}
