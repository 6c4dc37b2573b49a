// Package config reads the home folder's config.toml.
//
// A section may have a defaults method, run before the file is read, and a
// check method, run after. A field named XEnv fills X from the environment.
package config

import (
	"cmp"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"time"

	"claw/internal/chat"
)

// Config is everything that the owner can set.
type Config struct {
	Home string `toml:"-"`

	Server    Server               `toml:"server"`
	Storage   Storage              `toml:"storage"`
	Models    Models               `toml:"models"`
	Providers map[string]*Provider `toml:"providers"`
	Limits    Limits               `toml:"limits"`
	Plans     map[string]*Plan     `toml:"plans"`
	Security  Security             `toml:"security"`
	Tools     Tools                `toml:"tools"`
	Channels  Channels             `toml:"channels"`
	Shell     Shell                `toml:"shell"`
	Web       Web                  `toml:"web"`
	Skills    Skills               `toml:"skills"`
	MCP       MCP                  `toml:"mcp"`
	Heartbeat Heartbeat            `toml:"heartbeat"`
	Hass      Hass                 `toml:"hass"`
	A2A       A2A                  `toml:"a2a"`
	ACP       ACP                  `toml:"acp"`
}

func (c *Config) check() error {
	names := slices.Sorted(maps.Keys(c.Providers))
	for i := range c.Models.Chain {
		if err := oneOf("models.chain", &c.Models.Chain[i], names...); err != nil {
			return err
		}
	}
	for key, name := range map[string]*string{"models.embed": &c.Models.Embed, "models.transcribe": &c.Models.Transcribe} {
		if *name == "" {
			continue
		}
		if err := oneOf(key, name, names...); err != nil {
			return err
		}
	}
	if len(c.Models.Chain) == 0 {
		c.Models.Chain = slices.DeleteFunc(names, func(name string) bool { return name == c.Models.Embed || name == c.Models.Transcribe })
	}
	return nil
}

// Files is the folder that holds workspaces, uploads and the companions' keys.
func (c *Config) Files() string { return cmp.Or(c.Storage.Files, c.Home) }

// Active reports whether a channel is in [channels].active.
func (c *Config) Active(channel string) bool { return slices.Contains(c.Channels.Active, channel) }

// Plan is the named plan. Any name that [plans] lacks means the plan "free", which is [limits].
func (c *Config) Plan(name string) Plan {
	free := c.Limits.Plan
	if p := c.Plans[name]; p != nil {
		return Plan{
			DailyUSD:           cmp.Or(p.DailyUSD, free.DailyUSD),
			BackgroundDailyUSD: cmp.Or(p.BackgroundDailyUSD, free.BackgroundDailyUSD),
			StorageMB:          cmp.Or(p.StorageMB, free.StorageMB),
		}
	}
	return free
}

// Server configures the HTTP API and the web pages.
type Server struct {
	Listen          string `toml:"listen"`
	PublicURL       string `toml:"public_url"`
	LogLevel        string `toml:"log_level"`
	MetricsToken    string `toml:"metrics_token"`
	MetricsTokenEnv string `toml:"metrics_token_env"`
	// Drain is how long running turns may go on after a request to stop.
	Drain Duration `toml:"drain"`
}

func (s *Server) defaults() {
	s.Listen, s.LogLevel, s.Drain = "127.0.0.1:7878", "info", Duration{5 * time.Second}
}

func (s *Server) check() error {
	if _, _, err := net.SplitHostPort(s.Listen); err != nil {
		return badKey("listen", "%q is not an address such as \"127.0.0.1:7878\"", s.Listen)
	}
	return cmp.Or(webURL("public_url", &s.PublicURL), oneOf("log_level", &s.LogLevel, "debug", "info", "warn", "error"))
}

// Storage says where the database and the files are.
type Storage struct {
	URL    string `toml:"url"`
	URLEnv string `toml:"url_env"`
	Files  string `toml:"files"`
}

func (s *Storage) check() error {
	if s.Files != "" && !filepath.IsAbs(s.Files) {
		return badKey("files", "%q is not an absolute path", s.Files)
	}
	if s.URL != "" && !hasScheme(s.URL, "postgres", "postgresql") {
		return badKey("url", "must be empty or start with postgres://")
	}
	return nil
}

// A Plan is what one user may spend and store.
type Plan struct {
	DailyUSD           *float64 `toml:"daily_usd"`
	BackgroundDailyUSD *float64 `toml:"background_daily_usd"`
	StorageMB          *int64   `toml:"storage_mb"`
}

// Limits bounds the gateway, and is the plan "free".
type Limits struct {
	Plan
	TotalDailyUSD *float64 `toml:"total_daily_usd"`
	StepsPerTurn  int      `toml:"steps_per_turn"`
	ParallelTurns int      `toml:"parallel_turns"`
}

func (l *Limits) defaults() {
	l.Plan = Plan{DailyUSD: new(10.0), BackgroundDailyUSD: new(1.0), StorageMB: new(int64(1024))}
	l.StepsPerTurn, l.ParallelTurns = 50, 1024
}

func (l *Limits) check() error {
	l.TotalDailyUSD = cmp.Or(l.TotalDailyUSD, new(*l.DailyUSD*2))
	return cmp.Or(positive("steps_per_turn", l.StepsPerTurn), positive("parallel_turns", l.ParallelTurns))
}

// Security says who may do what.
type Security struct {
	DenyByDefault bool `toml:"deny_by_default"`
	// Allow maps a permission to the lowest rank that has it.
	Allow map[string]chat.Rank `toml:"allow"`
}

func (s *Security) defaults() { s.DenyByDefault = true }

func (s *Security) check() error {
	for name, rank := range s.Allow {
		if rank < chat.Guest || rank > chat.Owner {
			return badKey("allow."+name, `must be "guest", "member" or "owner"`)
		}
	}
	return nil
}

// Tools configures what all tools share.
type Tools struct {
	// Ask lists the tools that wait for a yes in the chat.
	Ask []string `toml:"ask"`
}

// Channels says how people reach the agent.
type Channels struct {
	Active   []string `toml:"active"`
	TCP      TCP      `toml:"tcp"`
	Telegram Telegram `toml:"telegram"`
	MQTT     MQTT     `toml:"mqtt"`
	WhatsApp WhatsApp `toml:"whatsapp"`
}

func (c *Channels) defaults() { c.Active = []string{"cli"} }

func (c *Channels) check() error {
	var active []string
	for _, name := range c.Active {
		if err := oneOf("active", &name, "cli", "tcp", "telegram", "mqtt", "whatsapp"); err != nil {
			return err
		}
		if !slices.Contains(active, name) {
			active = append(active, name)
		}
	}
	c.Active = active
	if slices.Contains(active, "telegram") && c.Telegram.BotToken == "" {
		return badKey("active", "has \"telegram\", but [channels.telegram] has no bot_token")
	}
	return nil
}
