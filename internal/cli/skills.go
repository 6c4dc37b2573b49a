package cli

import (
	"claw/internal/app"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/feature/skills"
)

type skillsCommand struct {
	List   skillsList   `cmd:"" default:"" help:"List the bundled skills and the home's, with their status."`
	Add    skillsAdd    `cmd:"" help:"Install skills from a folder or a git repository."`
	Remove skillsRemove `cmd:"" help:"Delete a skill from the home."`
}

// withSkills prints what fn makes of the home's skills, under a key.
func withSkills(e *env, key string, fn func(*skills.Library) (any, error)) error {
	cfg, err := config.Load(e.home)
	if err != nil {
		return err
	}
	result, err := fn(app.Skills(cfg))
	if err != nil {
		return err
	}
	return emit(map[string]any{key: result})
}

type skillsList struct{}

func (skillsList) Run(e *env) error {
	return withSkills(e, "skills", func(l *skills.Library) (any, error) { return l.List(chat.User{Rank: chat.Owner}), nil })
}

type skillsAdd struct {
	From  string   `arg:"" name:"path-or-git-url"`
	Names []string `arg:"" optional:"" help:"The skills to take from a collection; all by default."`
	Force bool     `help:"Replace skills that are installed."`
}

func (c skillsAdd) Run(e *env) error {
	return withSkills(e, "added", func(l *skills.Library) (any, error) { return l.Add(e.ctx, c.From, c.Names, c.Force) })
}

type skillsRemove struct {
	Name string `arg:""`
}

func (c skillsRemove) Run(e *env) error {
	return withSkills(e, "removed", func(l *skills.Library) (any, error) { return c.Name, l.Remove(c.Name) })
}
