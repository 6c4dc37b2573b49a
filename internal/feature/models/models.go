// Package models holds the commands about providers and what they cost, and turns voice notes into text.
package models

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/store"
	"claw/internal/text"
)

// Feature is what the commands work on.
type Feature struct {
	Chain     *model.Chain
	Config    config.Models
	Meter     *meter.Meter
	Directory *access.Directory
	resets    store.Topic[struct{}]
}

// Actions declares the commands. A reset reaches every gateway on db.
func (f *Feature) Actions(db *store.DB) []*action.Action {
	f.resets = store.NewTopic[struct{}](db, "llm reset")
	f.resets.Subscribe(func(struct{}) { f.Chain.Reset() })
	return []*action.Action{
		action.New(action.Spec{
			Name: "llm", Usage: "[status|reset]", Help: "Show the providers' health, or clear their cooldowns", Mode: action.Instant,
			Permission: access.Permission{Name: "llm:status", Rank: chat.Member}, Further: []access.Permission{mayReset()},
		}, f.llm),
		action.New(action.Spec{
			Name: "model", Usage: "[NAME|default]", Help: "Show the models, or choose yours", Repeatable: true,
			Permission: access.Permission{Name: "llm:model", Rank: chat.Member},
		}, f.model),
		action.New(action.Spec{
			Name: "usage", Usage: "[DAYS]", Help: "Show what you have spent, by day, model and purpose", Mode: action.Instant,
			Permission: access.Permission{Name: "llm:usage", Rank: chat.Guest},
		}, f.usage),
	}
}

func mayReset() access.Permission { return access.Permission{Name: "llm:reset", Rank: chat.Owner} }

type llmArgs struct {
	Action string `json:"action,omitempty" enum:"status,reset"`
}

func (a *llmArgs) Refine(spec *action.Spec) {
	if a.Action == "reset" {
		spec.Permission = mayReset()
	}
}

func (f *Feature) llm(_ context.Context, _ *action.Call, args llmArgs) (any, error) {
	if args.Action == "reset" {
		f.resets.Publish(struct{}{})
		return "All provider cooldowns cleared.", nil
	}
	providers := f.Chain.Providers()
	if len(providers) == 0 {
		return nil, model.ErrNoModel
	}
	lines := []string{"LLM Provider Status", ""}
	for _, p := range providers {
		state := "healthy"
		if class, until := p.Health(); class != "" {
			state = fmt.Sprintf("cooldown (%s), retry in %s", class, max(time.Until(until), time.Second).Round(time.Second))
		}
		lines = append(lines, p.Name+": "+state)
	}
	return strings.Join(lines, "\n"), nil
}

// Choices lists the providers that can hold a conversation.
func (f *Feature) Choices() []*model.Provider {
	return slices.DeleteFunc(slices.Clone(f.Chain.Providers()), func(p *model.Provider) bool {
		special := p.Name == f.Config.Embed || p.Name == f.Config.Transcribe
		return special && !slices.Contains(f.Config.Chain, p.Name)
	})
}

// Resolve returns the provider that a name or a model id means, or "" for "default".
func (f *Feature) Resolve(name string) (string, error) {
	choices := f.Choices()
	var names []string
	for _, p := range choices {
		if strings.EqualFold(p.Name, name) {
			return p.Name, nil
		}
		names = append(names, p.Name)
	}
	for _, p := range choices {
		if strings.EqualFold(p.ID, name) {
			return p.Name, nil
		}
	}
	if strings.EqualFold(name, "default") {
		return "", nil
	}
	return "", fmt.Errorf("there is no model %q; the choices are: %s", text.Line(name, 64), strings.Join(append(names, "default"), ", "))
}

type modelArgs struct {
	Name string `json:"name,omitempty"`
}

func (a *modelArgs) Refine(spec *action.Spec) {
	if a.Name == "" {
		spec.Mode = action.Instant
	}
}

func (f *Feature) model(ctx context.Context, call *action.Call, args modelArgs) (any, error) {
	choices := f.Choices()
	if len(choices) == 0 {
		return nil, model.ErrNoModel
	}
	if args.Name != "" {
		name, err := f.Resolve(args.Name)
		if err != nil {
			return nil, err
		}
		p := cmp.Or(f.Chain.Get(name), choices[0])
		_, err = f.Directory.Update(ctx, call.User.ID, func(u *chat.User) { u.Model = name })
		return fmt.Sprintf("Your model is now %s (%s).", p.Name, p.ID), err
	}
	current := cmp.Or(f.Chain.Get(call.User.Model), choices[0])
	lines := []string{"Models", ""}
	for _, p := range choices {
		mark := " "
		if p == current {
			mark = "*"
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", mark, p.Name, p.ID))
	}
	return strings.Join(lines, "\n") + "\n\nChoose one with /model NAME.", nil
}
