package config

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"
)

// ACP configures coding agents.
type ACP struct {
	Default string `toml:"default"`
	// Timeout bounds an agent's start, and every request but a prompt.
	Timeout Duration `toml:"timeout"`
	// Silence is how long a working agent may say nothing before its user is told.
	Silence Duration           `toml:"silence"`
	Drivers map[string]*Driver `toml:"drivers"`
}

// A Driver says how to run one coding agent.
type Driver struct {
	Variables
	Command []string `toml:"command"`
	Model   string   `toml:"model"`
	Auth    string   `toml:"auth"` // the id of the login method to select, where the agent offers it

	Name string `toml:"-"`
	// Install and Login are the commands to suggest.
	Install, Login string `toml:"-"`
	// Modes are those that the agent takes without listing them.
	Modes []string `toml:"-"`
}

func builtInDrivers() map[string]Driver {
	const npm = "npm install -g "
	return map[string]Driver{
		"grok":   {Command: []string{"grok", "agent", "stdio"}, Auth: "cached_token", Login: "grok", Modes: []string{"default", "plan", "ask"}},
		"cursor": {Command: []string{"cursor-agent", "acp"}, Auth: "cursor_login", Login: "cursor-agent login"},
		"claude": {Command: []string{"claude-agent-acp"}, Install: npm + "@agentclientprotocol/claude-agent-acp", Login: "claude"},
		"codex":  {Command: []string{"codex-acp"}, Install: npm + "@agentclientprotocol/codex-acp", Login: "codex login"},
		"gemini": {Command: []string{"gemini", "--acp"}, Install: npm + "@google/gemini-cli", Login: "gemini"},
		"opencode": {
			Command: []string{"opencode", "acp"}, Install: npm + "opencode-ai", Login: "opencode auth login",
			// It also listens on loopback, where without a password it obeys anyone.
			Variables: Variables{Set: map[string]string{"OPENCODE_SERVER_PASSWORD": rand.Text()}},
		},
	}
}

func (a *ACP) defaults() { a.Timeout, a.Silence = Duration{time.Minute}, Duration{5 * time.Minute} }

func (a *ACP) check() error {
	if a.Timeout.Duration == 0 {
		return badKey("timeout", "must be longer than zero")
	} else if a.Silence.Duration == 0 {
		return badKey("silence", "must be longer than zero")
	}
	for name := range a.Drivers {
		if driver, _ := a.Driver(name); len(driver.Command) == 0 || driver.Command[0] == "" {
			return badKey("drivers."+name, "needs a command, such as [\"my-agent\", \"--acp\"]")
		}
	}
	if a.Default == "" {
		return nil
	}
	return oneOf("default", &a.Default, a.Names()...)
}

// Configured reports whether the owner has chosen or set up a driver.
func (a *ACP) Configured() bool { return a.Default != "" || len(a.Drivers) > 0 }

// Names lists the drivers, built in or not.
func (a *ACP) Names() []string {
	names := slices.Collect(maps.Keys(builtInDrivers()))
	for name := range a.Drivers {
		names = append(names, strings.ToLower(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Driver is a driver by its name in any letter case, or the default one for "". The owner's keys lie over the built-in ones.
func (a *ACP) Driver(name string) (driver Driver, known bool) {
	name = strings.ToLower(cmp.Or(name, a.Default, "grok"))
	driver, known = builtInDrivers()[name]
	driver.Name = name
	for key, own := range a.Drivers {
		if !strings.EqualFold(key, name) {
			continue
		}
		if len(own.Command) > 0 {
			driver.Command = own.Command
		}
		set := map[string]string{}
		maps.Copy(set, driver.Set)
		maps.Copy(set, own.Set)
		driver.Variables, driver.Model, driver.Auth = Variables{set, own.Pass}, own.Model, cmp.Or(own.Auth, driver.Auth)
		return driver, true
	}
	return driver, known
}
