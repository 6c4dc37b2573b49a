// Package models holds the commands about providers and what they cost, and turns voice notes into text.
package models

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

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
	if f.Chain.First("") == nil && len(f.Chain.Providers()) == 0 {
		return nil, model.ErrNoModel
	}
	lines := []string{"LLM Provider Status", ""}
	for _, p := range f.Chain.Providers() {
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
	f.Chain.First("") // finds a local model, where none is configured
	return slices.DeleteFunc(slices.Clone(f.Chain.Providers()), func(p *model.Provider) bool {
		return (p.Name == f.Config.Embed || p.Name == f.Config.Transcribe) && !slices.Contains(f.Config.Chain, p.Name)
	})
}

// Resolve returns the provider that a name or a model id means, or "" for "default".
func (f *Feature) Resolve(name string) (string, error) {
	var names []string
	for _, p := range f.Choices() {
		if strings.EqualFold(p.Name, name) {
			return p.Name, nil
		}
		names = append(names, p.Name)
	}
	for _, p := range f.Choices() {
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
	lines := []string{"Models", ""}
	for _, p := range choices {
		mark := " "
		if p == cmp.Or(f.Chain.Get(call.User.Model), choices[0]) {
			mark = "*"
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", mark, p.Name, p.ID))
	}
	return strings.Join(lines, "\n") + "\n\nChoose one with /model NAME.", nil
}

type usageArgs struct {
	Days int `json:"days,omitempty"`
}

func (a *usageArgs) Check() error {
	if a.Days < 0 || a.Days > 366 {
		return fmt.Errorf("days must be from 1 to 366")
	}
	return nil
}

func (f *Feature) usage(ctx context.Context, call *action.Call, args usageArgs) (any, error) {
	account, err := f.Meter.Account(ctx, call.User)
	if err != nil {
		return nil, err
	}
	ledger, err := f.Meter.Ledger(ctx, call.User.ID, cmp.Or(args.Days, 7))
	var b strings.Builder
	fmt.Fprintf(&b, "Usage\n  Today: %s of %s (background: %s of %s)\n  Credits: %s",
		account.Spent, account.Allowance, account.BackgroundSpent, account.BackgroundAllowance, account.Credits())
	if call.User.Rank == chat.Owner {
		fmt.Fprintf(&b, "\n  Gateway today: %s of %s", account.GatewaySpent, account.GatewayAllowance)
	}
	for i, line := range ledger {
		if i == 0 || line.Day != ledger[i-1].Day {
			b.WriteString("\n\n" + line.Day)
		}
		fmt.Fprintf(&b, "\n  %s, %s: %s (calls: %s, in: %s, cached: %s, out: %s)", line.Model, line.Purpose, line.Cost,
			humanize.Comma(int64(line.Calls)), humanize.Comma(int64(line.Prompt())), humanize.Comma(int64(line.CacheRead)), humanize.Comma(int64(line.Output)))
	}
	return b.String(), err
}
