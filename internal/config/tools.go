package config

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"claw/internal/chat"
)

// Folders are folders that the sandbox shows besides the workspace.
type Folders struct {
	Read  []string `toml:"read"`
	Write []string `toml:"write"`
}

func (f *Folders) check() error { return cmp.Or(folders("read", f.Read), folders("write", f.Write)) }

// folders checks that paths are absolute, and expands a leading ~.
func folders(key string, paths []string) error {
	for i, path := range paths {
		path = strings.TrimSpace(path)
		if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
			path = home + path[1:]
		}
		if !filepath.IsAbs(path) {
			return badKey(key, "%q is not an absolute path", path)
		}
		paths[i] = filepath.Clean(path)
	}
	return nil
}

// Variables are what a child's environment holds besides the harmless few.
type Variables struct {
	Set  map[string]string `toml:"env"`
	Pass []string          `toml:"pass_env"` // names in the gateway's own environment
}

// List gives the variables that have a value, as NAME=value.
func (v Variables) List() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(v.Set)) {
		list = append(list, name+"="+v.Set[name])
	}
	for _, name := range v.Pass {
		name = strings.TrimSpace(name)
		if value := os.Getenv(name); value != "" {
			list = append(list, name+"="+value)
		}
	}
	return list
}

// Unlimited is the owner's WorkspaceLimit.
const Unlimited int64 = math.MaxInt64

// WorkspaceLimit is how many bytes a workspace may be filled with on a user's behalf.
func (c *Config) WorkspaceLimit(user chat.User) int64 {
	if user.Rank == chat.Owner {
		return Unlimited
	}
	return *c.Plan(user.Plan).StorageMB << 20
}

// Shell configures the sandboxed shell. Its folders are the owner's alone.
type Shell struct {
	Folders
	Sandbox  string   `toml:"sandbox"`
	Programs []string `toml:"programs"` // readable by everyone, like /usr
	Timeout  Duration `toml:"timeout"`
}

func (s *Shell) defaults() { s.Sandbox, s.Timeout = "auto", Duration{2 * time.Minute} }

func (s *Shell) check() error {
	if s.Timeout.Duration == 0 {
		return badKey("timeout", "must be longer than zero")
	}
	return cmp.Or(s.Folders.check(), folders("programs", s.Programs), oneOf("sandbox", &s.Sandbox, "auto", "bubblewrap", "landlock", "seatbelt"))
}

// Web configures fetching and searching.
type Web struct {
	// Allow lists what may be fetched though it is not public: names, addresses, either with a port, and ranges.
	Allow     []string `toml:"allow"`
	Search    string   `toml:"search"`
	SearchURL string   `toml:"search_url"`
	APIKey    string   `toml:"api_key"`
	APIKeyEnv string   `toml:"api_key_env"`
}

func (w *Web) check() error {
	for i, entry := range w.Allow {
		w.Allow[i] = strings.ToLower(strings.TrimSpace(entry))
		if _, err := netip.ParsePrefix(w.Allow[i]); err != nil && (w.Allow[i] == "" || strings.ContainsAny(w.Allow[i], "/ @")) {
			return badKey("allow", `%q is not like "nas.local", "127.0.0.1:8080" or "192.168.1.0/24"`, entry)
		}
	}
	if w.Search == "" && w.SearchURL == "" && w.APIKey == "" {
		return nil
	}
	if err := cmp.Or(oneOf("search", &w.Search, "brave", "tavily", "searxng"), webURL("search_url", &w.SearchURL)); err != nil {
		return err
	}
	if w.Search == "searxng" && w.SearchURL == "" {
		return badKey("search", "is \"searxng\", which needs search_url")
	} else if w.Search != "searxng" && w.APIKey == "" {
		return badKey("search", "is %q, which needs api_key or api_key_env", w.Search)
	}
	return nil
}

// Skills holds the owner's word on each skill, by its name.
type Skills map[string]*Skill

// A Skill says what one skill may use.
type Skill struct {
	Folders
	Variables
	// For is the lowest rank whose shell gets the folders and variables. It is the owner unless set.
	For chat.Rank `toml:"for"`
	// Trust is the fingerprint of a flagged skill that the owner has read.
	Trust    string `toml:"trust"`
	Disabled bool   `toml:"disabled"`
}

func (s *Skill) check() error {
	s.For = cmp.Or(s.For, chat.Owner)
	return s.Folders.check()
}

// MCP lists the MCP servers.
type MCP struct {
	Servers map[string]*MCPServer `toml:"servers"`
}

// An MCPServer is a program or an address.
type MCPServer struct {
	Variables
	Command     []string          `toml:"command"`
	URL         string            `toml:"url"`
	Token       string            `toml:"token"`
	TokenEnv    string            `toml:"token_env"`
	Headers     map[string]string `toml:"headers"`
	Description string            `toml:"description"`
	Timeout     Duration          `toml:"timeout"`
	Ask         []string          `toml:"ask"` // its tools that wait for a yes; * stands for any letters
}

func (m *MCPServer) check() error {
	m.Timeout.Duration = cmp.Or(m.Timeout.Duration, 5*time.Minute)
	if (len(m.Command) == 0) == (m.URL == "") {
		return badKey("", "needs either command or url")
	}
	address := m.URL // some servers need their last slash
	return webURL("url", &address)
}
