package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"claw/internal/chat"
)

func load(t *testing.T, home, content string) (*Config, error) {
	if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(home)
}

func TestAMistakeIsNamedByFileLineAndKey(t *testing.T) {
	for content, want := range map[string]string{
		"[server]\n\nlisen = \"x\"":                                 "config.toml:3: unknown key server.lisen; did you mean server.listen?",
		"[server]\nlisten =\u00a0\"x\"":                             "config.toml:2: listen: holds a no-break space",
		"[server]\nlisten = “x”":                                    "config.toml:2: listen: holds a no-break space or a curly quote",
		"daily_usd = 3":                                             "config.toml:1: unknown key daily_usd; did you mean limits.daily_usd?",
		"[chanels]\nactive = []":                                    "config.toml:1: unknown key chanels; did you mean channels?",
		"[providers.a]\napi = \"openai\"\nmoddel = \"m\"":           "config.toml:3: unknown key providers.a.moddel; did you mean providers.a.model?",
		"[limits]\nsteps_per_turn = \"many\"":                       "config.toml:2: limits.steps_per_turn: must be a whole number",
		"[limits]\ndaily_usd = -1":                                  "config.toml:2: limits.daily_usd: must be between 0 and",
		"[limits]\ndaily_usd = nan":                                 "config.toml:2: limits.daily_usd: must be between 0 and",
		"[channels]\nactive = \"cli\"":                              "config.toml:2: channels.active: must be a list",
		"[channels]\nactive = [\"irc\"]":                            "config.toml:2: channels.active: \"irc\" is not one of cli, tcp",
		"[channels]\nactive = [\"telegram\"]":                       "config.toml:2: channels.active: has \"telegram\", but [channels.telegram] has no bot_token",
		"[channels.telegram]\nowners = [\n  \"me\",\n]":             "channels.telegram.owners: must be a list of numbers",
		"[channels.telegram]\nbot_token = 123:secret":               "config.toml:2: bot_token: ",
		"[channels.telegram]\nbot_token_env = \"NO_SUCH_VARIABLE\"": "config.toml:2: channels.telegram.bot_token_env: names an environment variable that is not set",
		"[models]\nchain = [\"b\"]":                                 "config.toml:2: models.chain: \"b\" is not defined",
		"\n[providers.a]\nmodel = \"m\"":                            "config.toml:2: providers.a.api: ",
		"[server]\ndrain = \"soon\"":                                "config.toml:2: server.drain: must be a duration",
		"[server]\ndrain = 5":                                       "config.toml:2: server.drain: must be a duration",
		"[security.allow]\n\"tools:shell\" = \"anyone\"":            "config.toml:2: security.allow.tools:shell: \"anyone\" is not one of",
		"[security.allow]\n\"tools:shell\" = 7":                     "config.toml:2: security.allow.tools:shell: ",
		"[server]\nlisten = \"127.0.0.1:1\"\nlisten = \"[::1]:80\"": "config.toml:3: ",
	} {
		_, err := load(t, t.TempDir(), content)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("for %q:\n got %v\nwant %s", content, err, want)
		}
	}
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	const clean = "[providers.a]\napi = \"openai\"\nmodel = \"m\"\n[limits]\ndaily_usd = 5.0\n[security.allow]\n\"tools:shell\" = \"guest\"\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	home := t.TempDir()
	want, err := load(t, home, clean)
	if err != nil || *want.Limits.TotalDailyUSD != 10 || want.Security.Allow["tools:shell"] != chat.Guest || want.Models.Chain[0] != "a" {
		t.Fatalf("got %+v, %v", want, err)
	}
	for _, typed := range []string{
		"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), string(wide),
		strings.NewReplacer(`"openai"`, `" OpenAI "`, "[limits]", "[Limits]", "5.0", "5", "guest", "Guest").Replace(clean),
	} {
		if got, err := load(t, home, typed); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("for %q: %v", typed, err)
		}
	}
}

func TestSavedAnswersLieUnderWhatTheOwnerTyped(t *testing.T) {
	home := t.TempDir()
	for _, settings := range []map[string]any{
		{"channels.active": []string{"telegram"}, "channels.telegram.bot_token": "1:saved"},
		{"providers.default": map[string]any{"api": "ollama", "model": "m"}, "limits.steps_per_turn": 5},
	} {
		if err := Save(home, settings); err != nil {
			t.Fatal(err)
		}
	}
	c, err := load(t, home, "[channels]\nactive = [\"cli\"]\n[limits]\nsteps_per_turn = 9\n[providers.mine]\napi = \"ollama\"\nmodel = \"n\"\n")
	if err != nil || !c.Active("cli") || !c.Active("telegram") || c.Limits.StepsPerTurn != 9 || len(c.Providers) != 2 {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestATypedKeyNeverGoesToASavedAddress(t *testing.T) {
	home := t.TempDir()
	if err := Save(home, map[string]any{"providers.default": map[string]any{"api": "openai", "model": "m", "base_url": "http://127.0.0.1:1/v1"}}); err != nil {
		t.Fatal(err)
	}
	c, err := load(t, home, "[providers.default]\napi = \"anthropic\"\nmodel = \"n\"\napi_key = \"typed\"\n")
	if err != nil || c.Providers["default"].BaseURL != "" {
		t.Fatalf("got %+v, %v", c.Providers["default"], err)
	}
}
