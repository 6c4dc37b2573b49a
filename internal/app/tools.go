package app

import (
	"context"
	"slices"

	"claw/internal/config"
	"claw/internal/feature/mcp"
	"claw/internal/feature/shell"
	"claw/internal/feature/skills"
	"claw/internal/feature/web"
	"claw/internal/sandbox"
	"claw/internal/workspace"
)

func (a *App) wireTools(context.Context) error {
	sh, library := shellAndSkills(a.Config)
	a.Skills = library
	servers := mcp.New(a.Config.MCP, Version, a.Approval.Confirm)
	a.onClose(servers.Close)
	a.Actions.Add(slices.Concat(library.Actions(), servers.Actions(), web.Actions(a.Config.Web, Version))...)
	a.Actions.Add(sh.Action())
	a.Actions.ForAgent = library.Claims
	a.Gateway.Use(library.Offer)
	a.Basics.Sections = append(a.Basics.Sections, library.Status)
	return nil
}

// Skills returns a home's skills, whether or not its gateway runs.
func Skills(cfg *config.Config) *skills.Library {
	_, library := shellAndSkills(cfg)
	return library
}

// shellAndSkills ties the two together: a skill is judged by what the shell reaches, and widens it.
func shellAndSkills(cfg *config.Config) (*shell.Shell, *skills.Library) {
	spaces := workspace.New(cfg)
	sh := &shell.Shell{Config: cfg, Sandbox: sandbox.New(cfg), Spaces: spaces}
	library := skills.New(cfg, spaces, sh.Sandbox, sh.Rules)
	sh.Widen = library.Widen
	return sh, library
}
