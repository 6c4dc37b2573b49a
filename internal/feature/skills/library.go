// Package skills loads folders of instructions in the SKILL.md format: those
// that come with Claw, the home's, and the workspace's, of which a later one
// wins. The prompt names them, and the model loads one when it needs it.
//
// Nothing watches the folders. A turn compares the stamp of each SKILL.md, and
// using or listing a skill compares those of all its files.
package skills

import (
	"cmp"
	"embed"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/sandbox"
	"claw/internal/text"
	"claw/internal/workspace"
)

//go:embed bundled
var bundled embed.FS

const folderName = "skills"

// A Status says whether a user can use a skill.
type Status string

// The statuses.
const (
	Eligible   Status = "eligible"
	Ineligible Status = "ineligible"
	Flagged    Status = "flagged"
	Broken     Status = "broken"
)

// An Entry is a skill as one user sees it.
type Entry struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Emoji       string `json:"emoji,omitempty"`
	Source      string `json:"source"` // bundled, home or workspace
	Status      Status `json:"status"`
	Reason      string `json:"reason,omitempty"`
	// Fingerprint is set for a flagged skill. The owner trusts the skill by it.
	Fingerprint string `json:"fingerprint,omitempty"`

	skill *skill
}

// A Library holds everyone's skills. It reads nothing before it is asked.
type Library struct {
	config  config.Skills
	policy  access.Policy
	spaces  workspace.Spaces
	sandbox *sandbox.Sandbox
	rules   func(*action.Call) sandbox.Rules
	scanner func() *scanner

	bundled, home *shelf

	mu         sync.Mutex
	workspaces map[string]*shelf
	catalogs   map[audience]*catalog
}

// An audience is all callers to whom skills look the same.
type audience struct {
	space string // "" for every workspace without skills
	rank  chat.Rank
	group bool
}

// A catalog is what an audience has. It is never changed.
type catalog struct {
	skills   []*skill
	programs []stamp // of the folders in which a missing program may turn up
	entries  []Entry
	grants   sandbox.Rules
	prompt   string
}

// New returns a home's library. rules says what a caller's shell reaches without skills.
func New(cfg *config.Config, spaces workspace.Spaces, box *sandbox.Sandbox, rules func(*action.Call) sandbox.Rules) *Library {
	l := &Library{
		config: config.Skills{}, policy: cfg.Security.Allow, spaces: spaces, sandbox: box, rules: rules,
		scanner: sync.OnceValue(newScanner), workspaces: map[string]*shelf{}, catalogs: map[audience]*catalog{},
	}
	for name, settings := range cfg.Skills {
		l.config[normalName(name)] = settings
	}
	l.home = folderShelf("home", filepath.Join(cfg.Home, folderName), l.scanner)
	l.bundled = &shelf{source: "bundled", tree: bundled, inside: func(folder string) fs.FS {
		files, _ := fs.Sub(bundled, folder) // the name is its own
		return files
	}}
	return l
}

func permission() access.Permission {
	return access.Permission{Name: "tools:skills", Rank: chat.Member}
}

func (l *Library) allows(user chat.User) bool { return l.policy.Allows(user.Rank, permission()) }

// List returns a user's skills in a private chat, by name.
func (l *Library) List(user chat.User) []Entry {
	return slices.Clone(l.catalog(&action.Call{User: user, Space: user.ID}, true).entries)
}

// Widen adds to a shell's rules the folders of the caller's skills, and what the owner has granted them.
func (l *Library) Widen(call *action.Call, rules sandbox.Rules) sandbox.Rules {
	return widen(rules, l.catalog(call, false).grants)
}

func widen(rules, by sandbox.Rules) sandbox.Rules {
	rules.Read, rules.Write = slices.Concat(rules.Read, by.Read), slices.Concat(rules.Write, by.Write)
	rules.Hide, rules.Env = slices.Concat(rules.Hide, by.Hide), slices.Concat(rules.Env, by.Env)
	return rules
}

// workspace returns a space's shelf, or nil if it has none.
func (l *Library) workspace(space string) *shelf {
	dir := filepath.Join(l.spaces.Dir(space), folderName)
	_, err := os.Stat(dir)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil || space == "" {
		if l.workspaces[space] != nil {
			delete(l.workspaces, space)
			maps.DeleteFunc(l.catalogs, func(a audience, _ *catalog) bool { return a.space == space })
		}
		return nil
	}
	if l.workspaces[space] == nil {
		inside := func(folder string) fs.FS {
			return opener(func(name string) (*os.File, error) {
				file, _, err := l.spaces.Open(space, path.Join(folderName, folder, name))
				return file, err
			})
		}
		l.workspaces[space] = &shelf{source: "workspace", dir: dir, tree: inside("."), inside: inside, scanner: l.scanner}
	}
	return l.workspaces[space]
}

func (l *Library) catalog(call *action.Call, thorough bool) *catalog {
	if !l.allows(call.User) {
		return new(catalog)
	}
	who := audience{rank: call.User.Rank, group: call.Message.Group != ""}
	skills := slices.Concat(l.bundled.current(false), l.home.current(thorough))
	if own := l.workspace(call.Space); own != nil {
		who.space, skills = call.Space, append(skills, own.current(thorough)...)
	}
	l.mu.Lock()
	c := l.catalogs[who]
	l.mu.Unlock()
	if c == nil || !slices.Equal(c.skills, skills) || slices.ContainsFunc(c.programs, stamp.stale) {
		c = l.judge(call, skills)
		l.mu.Lock()
		l.catalogs[who] = c
		l.mu.Unlock()
	}
	return c
}

// judge gives each skill its status for a caller.
func (l *Library) judge(call *action.Call, skills []*skill) *catalog {
	c := &catalog{skills: skills, grants: sandbox.Rules{Read: []string{l.home.dir}}}
	winners := map[string]Entry{}
	for _, k := range skills {
		e := l.vet(k)
		winners[k.name] = e
		switch {
		case k.source != l.home.source || k.dir == "":
		case e.Status != Eligible:
			c.grants.Hide = append(c.grants.Hide, k.dir)
		case linked(l.home.dir, k.dir):
			c.grants.Read = append(c.grants.Read, k.dir)
		}
	}
	c.entries = slices.SortedFunc(maps.Values(winners), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range c.entries {
		if grant := l.config[e.Name]; e.Status == Eligible && isFor(grant, call) {
			c.grants = widen(c.grants, sandbox.Rules{Read: grant.Read, Write: grant.Write, Env: grant.List()})
		}
	}
	view := sync.OnceValue(func() sandbox.View {
		view := l.sandbox.View(widen(l.rules(call), c.grants))
		for _, dir := range view.Path {
			c.programs = append(c.programs, stampOf(dir))
		}
		return view
	})
	for i := range c.entries {
		if e := &c.entries[i]; e.Status == Eligible {
			if e.Reason = l.lacks(e.skill, view, c.grants.Env); e.Reason != "" {
				e.Status = Ineligible
			}
		}
	}
	c.prompt = prompt(c.entries)
	return c
}

// isFor reports whether a grant holds for a caller. What is the owner's alone stays out of groups.
func isFor(grant *config.Skill, call *action.Call) bool {
	if grant == nil || call.User.Rank < grant.For {
		return false
	}
	return call.Message.Group == "" || grant.For < chat.Owner
}

// linked reports whether a link leads from a shelf to a skill elsewhere.
func linked(shelf, dir string) bool {
	shelf, _ = filepath.EvalSymlinks(shelf)
	dir, _ = filepath.EvalSymlinks(dir)
	return !strings.HasPrefix(dir, shelf+string(filepath.Separator))
}

// vet is the part of a status that is the same for everyone.
func (l *Library) vet(k *skill) Entry {
	e := Entry{Name: k.name, Description: k.description, Emoji: k.emoji, Source: k.source, Status: Eligible, skill: k}
	switch settings := cmp.Or(l.config[k.name], new(config.Skill)); {
	case k.problem != nil:
		e.Status, e.Reason = Broken, text.Line(k.problem.Error(), 300)
	case k.flag != "" && settings.Trust != k.fingerprint:
		e.Status, e.Reason, e.Fingerprint = Flagged, "Security flag: "+k.flag, k.fingerprint
	case settings.Disabled:
		e.Status, e.Reason = Ineligible, "disabled in config.toml"
	}
	return e
}

// lacks says what a skill needs that the caller's sandbox does not have.
func (l *Library) lacks(k *skill, view func() sandbox.View, variables []string) string {
	if len(k.systems) > 0 && !slices.ContainsFunc(k.systems, isThisSystem) {
		return "only for " + text.Line(strings.Join(k.systems, ", "), 100)
	}
	if len(k.programs)+len(k.anyProgram) > 0 {
		if _, err := l.sandbox.Kind(); err != nil {
			return "needs the shell, which is off"
		}
	}
	found := func(program string) bool { return view().Find(program) != "" }
	missing := slices.DeleteFunc(slices.Clone(k.programs), found)
	if len(k.anyProgram) > 0 && !slices.ContainsFunc(k.anyProgram, found) {
		missing = append(missing, strings.Join(k.anyProgram, " or "))
	}
	for _, name := range k.variables {
		if !slices.ContainsFunc(variables, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }) {
			missing = append(missing, "$"+name)
		}
	}
	for _, setting := range k.settings {
		missing = append(missing, "OpenClaw's setting "+setting)
	}
	if len(missing) == 0 {
		return ""
	}
	return "needs " + text.Line(strings.Join(missing, ", "), 300)
}

func isThisSystem(name string) bool {
	name = strings.ToLower(name)
	return cmp.Or(map[string]string{"win32": "windows", "macos": "darwin"}[name], name) == runtime.GOOS
}
