package app

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"claw/internal/chat"
	"claw/internal/config"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the docs")

const generated = "<!-- generated: go test ./internal/app -update -->\n"

// endsWith checks the part of a page that follows the marker.
func endsWith(t *testing.T, page, want string) {
	path := filepath.Join("../../docs", page)
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, got, _ := strings.Cut(strings.ReplaceAll(string(content), "\r\n", "\n"), generated)
	if *update {
		err = os.WriteFile(path, []byte(written+generated+want), 0o644)
	} else if got != want {
		err = fmt.Errorf("docs/%s is out of date: run go test ./internal/app -update", page)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func defaults(t *testing.T) *config.Config {
	cfg, err := config.Load(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestTheCommandReferenceIsTrue(t *testing.T) {
	cfg := defaults(t)
	cfg.Server.Listen = "127.0.0.1:0"
	a, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	var table strings.Builder
	table.WriteString("\n| command | what it does | who | |\n|---|---|---|---|\n")
	for _, c := range a.Actions.Commands(chat.Owner) {
		var notes []string
		for _, alias := range c.Aliases {
			notes = append(notes, "also `/"+alias+"`")
		}
		if c.Bare != nil {
			notes = append(notes, "bare")
		}
		if c.Private {
			notes = append(notes, "private chats")
		}
		usage := strings.ReplaceAll(strings.TrimSpace(c.Name+" "+c.Usage), "|", `\|`)
		fmt.Fprintf(&table, "| `/%s` | %s | %s | %s |\n", usage, c.Help, c.Permission.Rank, strings.Join(notes, ", "))
	}
	endsWith(t, "commands.md", table.String())
}

// pageOf names the page that explains a key.
func pageOf(key string) string {
	for _, p := range [][2]string{
		{"server.metrics", "deployment"}, {"server.drain", "reliability"}, {"server.", "configuration"}, {"storage.", "deployment"},
		{"models.", "models"}, {"providers.", "models"}, {"limits.parallel", "reliability"}, {"limits.storage", "platform"}, {"limits.", "spending"},
		{"plans.", "platform"}, {"security.", "pairing"}, {"tools.", "tools"}, {"shell.", "tools"}, {"web.", "tools"},
		{"channels.active", "configuration"}, {"heartbeat.", "schedules"}, {"hass.", "home-assistant"},
	} {
		if strings.HasPrefix(key, p[0]) {
			return p[1]
		}
	}
	page, _, _ := strings.Cut(strings.TrimPrefix(key, "channels."), ".")
	return page
}

// defaultOf follows a key through the configuration, and writes its value as TOML, or "" if it has none.
func defaultOf(v reflect.Value, key string) string {
	for name := range strings.SplitSeq(key, ".") {
		if v.Kind() != reflect.Struct {
			return ""
		}
		for _, field := range reflect.VisibleFields(v.Type()) {
			if field.Tag.Get("toml") == name {
				v = v.FieldByIndex(field.Index)
				break
			}
		}
	}
	if v.IsZero() && v.Kind() != reflect.Bool || v.Kind() == reflect.Map {
		return ""
	}
	value := v.Interface()
	if d, ok := value.(config.Duration); ok {
		value = regexp.MustCompile(`([hm])(0[ms])+$`).ReplaceAllString(d.String(), "$1")
	}
	line, _ := toml.Marshal(map[string]any{"x": value})
	return "`" + strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(string(line), "x = ")), "'", `"`) + "`"
}

func TestTheConfigurationReferenceIsTrue(t *testing.T) {
	cfg := reflect.ValueOf(defaults(t)).Elem()
	var keys []string
	for key := range config.Keys {
		if n := len(keys) - 1; n >= 0 && strings.HasPrefix(key, keys[n]+".") {
			keys = keys[:n] // a section
		}
		keys = append(keys, key)
	}
	var table strings.Builder
	table.WriteString("\n| key | default | explained in |\n|---|---|---|\n")
	for _, key := range keys {
		page, parts := pageOf(key)+".md", strings.Split(strings.TrimSuffix(key, ".*"), ".")
		content, err := os.ReadFile(filepath.Join("../../docs", page))
		explained, _, _ := strings.Cut(string(content), generated)
		if err != nil || !strings.Contains(explained, strings.TrimSuffix(parts[len(parts)-1], "_env")) {
			t.Errorf("docs/%s does not explain %s", page, key)
		}
		fmt.Fprintf(&table, "| `%s` | %s | [%s](%s) |\n", strings.ReplaceAll(key, "*", "NAME"), defaultOf(cfg, key), pageOf(key), page)
	}
	endsWith(t, "configuration.md", table.String())
}

func TestTheDocsLinkOnlyToWhatExists(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	for _, page := range append(pages, "../../README.md", "../../SECURITY.md") {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range link.FindAllStringSubmatch(string(content), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s links to %s", page, match[1])
			}
		}
	}
}
