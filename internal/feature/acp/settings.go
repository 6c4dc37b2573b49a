package acp

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"claw/internal/text"
)

// An offer is what an agent reports of its modes and models: as config options, or in the two older forms.
type offer struct {
	ConfigOptions []struct {
		ID, Category string
		CurrentValue any // a boolean for some that are of no interest
		Options      []configChoice
	}
	Modes *struct {
		CurrentModeID  string
		AvailableModes []struct{ ID, Name string }
	}
	Models *struct {
		CurrentModelID  string
		AvailableModels []struct{ ModelID, Name string }
	}
}

type configChoice struct {
	Value, Name string
	Options     []configChoice // of a group
}

type settings struct{ mode, model setting }

// A setting is a session's mode or its model.
type setting struct {
	option  string // its id among the config options, if it is one
	current string
	choices []choice
}

type choice struct{ id, name string }

func (s *settings) take(o offer) {
	if o.Modes != nil {
		s.mode = setting{current: o.Modes.CurrentModeID}
		for _, mode := range o.Modes.AvailableModes {
			s.mode.choices = append(s.mode.choices, choice{mode.ID, mode.Name})
		}
	}
	if o.Models != nil {
		s.model = setting{current: o.Models.CurrentModelID}
		for _, model := range o.Models.AvailableModels {
			s.model.choices = append(s.model.choices, choice{model.ModelID, model.Name})
		}
	}
	for _, option := range slices.Backward(o.ConfigOptions) { // the first of a category counts
		current, selects := option.CurrentValue.(string)
		if target := s.of(cmp.Or(option.Category, option.ID)); target != nil && selects {
			*target = setting{option.ID, current, flatten(option.Options)}
		}
	}
}

func (s *settings) of(kind string) *setting {
	switch kind {
	case "mode":
		return &s.mode
	case "model":
		return &s.model
	}
	return nil
}

func flatten(options []configChoice) (choices []choice) {
	for _, option := range options {
		if option.Value != "" {
			choices = append(choices, choice{option.Value, option.Name})
		}
		choices = append(choices, flatten(option.Options)...)
	}
	return choices
}

// alias is a model's id as a person can type it: claude-opus-4-6[thinking=true,effort=high] is claude-4.6-opus-high-thinking.
func alias(id string) string {
	if id == "default[]" {
		return "auto"
	}
	base, list, _ := strings.Cut(strings.TrimSuffix(id, "]"), "[")
	holdsPairs := list == "" || strings.Contains(list, "=")
	if base == id || !holdsPairs {
		return id
	}
	if words := strings.Split(base, "-"); len(words) == 4 && words[0] == "claude" && slices.Contains([]string{"opus", "sonnet", "haiku"}, words[1]) {
		base = "claude-" + words[2] + "." + words[3] + "-" + words[1]
	}
	values := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	for _, key := range []string{"effort", "reasoning", "thinking", "fast"} {
		switch value := values[key]; value {
		case "", "none", "false":
		case "true":
			base += "-" + key
		default:
			base += "-" + value
		}
	}
	return base
}

// label is the alias of an id, unless that would pick another choice.
func (s setting) label(id string) string {
	if found, _ := s.find(alias(id)); found == id {
		return alias(id)
	}
	return id
}

// find returns the id of the first of the wanted choices that exists. Each is an id, an alias or a name.
func (s setting) find(wanted ...string) (id string, found bool) {
	for _, word := range wanted {
		for _, matches := range []func(choice) bool{
			func(c choice) bool { return c.id == word },
			func(c choice) bool { return strings.EqualFold(c.id, word) || strings.EqualFold(alias(c.id), word) },
			func(c choice) bool { return strings.EqualFold(c.name, word) },
		} {
			if i := slices.IndexFunc(s.choices, matches); i >= 0 {
				return s.choices[i].id, true
			}
		}
	}
	return "", false
}

// modeNames lists what agents call one of Claw's three modes. None allows more than the mode that was asked for.
func modeNames(mode string) []string {
	switch strings.ToLower(mode) {
	case "agent":
		return []string{"agent", "build", "code", "default"}
	case "plan":
		return []string{"plan", "architect", "read-only"}
	case "ask":
		return []string{"ask", "read-only", "plan"}
	}
	return []string{mode}
}

func (a *agent) currentSettings() settings {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.settings
}

// set changes the session's "mode" or "model".
func (a *agent) set(ctx context.Context, kind, wanted string) error {
	now := a.currentSettings()
	s, names := *now.of(kind), []string{wanted, plainDashes(wanted)}
	if kind == "mode" {
		names = append(names, modeNames(wanted)...)
	}
	id, found := s.find(names...)
	if !found {
		return a.noSuch(kind, wanted, s)
	}
	if id == s.current {
		return nil
	}
	method, params := "session/set_"+kind, object{"sessionId": a.id, kind + "Id": id}
	if s.option != "" {
		method, params = "session/set_config_option", object{"sessionId": a.id, "configId": s.option, "value": id}
	}
	var changed offer
	if err := a.request(ctx, method, params, &changed); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.settings.of(kind).current = id
	a.settings.take(changed)
	return nil
}

func (a *agent) noSuch(kind, wanted string, s setting) error {
	var labels []string
	for _, c := range s.choices {
		labels = append(labels, alias(c.id))
	}
	switch wanted = text.Line(wanted, 80); {
	case len(labels) == 0:
		return failure("%s offers no choice of %s. Set it in the agent's own configuration.", a.driver.Name, kind)
	case kind == "mode":
		return failure("%s has no mode %q. Its modes are: %s.", a.driver.Name, wanted, strings.Join(labels, ", "))
	}
	return failure("%s has no model %q. Did you mean %s? /acp model list shows them all.", a.driver.Name, wanted, text.Nearest(wanted, labels))
}

func (a *agent) listModels() string {
	models := a.currentSettings().model
	if len(models.choices) == 0 {
		return a.noSuch("model", "", models).Error()
	}
	lines := []string{"ACP Models"}
	for _, c := range models.choices {
		line := models.label(c.id)
		if c.name != "" && !strings.EqualFold(c.name, line) {
			line += " (" + text.Line(c.name, 80) + ")"
		}
		if c.id == models.current {
			lines = slices.Insert(lines, 1, "* "+line)
		} else {
			lines = append(lines, "  "+line)
		}
	}
	return strings.Join(lines, "\n")
}
