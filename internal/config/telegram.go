package config

import (
	"cmp"
	"slices"
	"strings"
)

// Telegram configures the Telegram bot.
type Telegram struct {
	BotToken    string  `toml:"bot_token"`
	BotTokenEnv string  `toml:"bot_token_env"`
	APIURL      string  `toml:"api_url"`
	Owners      []int64 `toml:"owners"`
	Members     []int64 `toml:"members"`
	Pace        bool    `toml:"pace"`
}

func (t *Telegram) defaults() { t.APIURL, t.Pace = "https://api.telegram.org", true }

func (t *Telegram) check() error {
	if strings.ContainsAny(t.BotToken, " \t\r\n/?#%<>\"'") {
		return badKey("bot_token", "holds a character that no token has; copy only the part like 123456:ABC-def from @BotFather")
	}
	if t.APIURL == "" {
		return badKey("api_url", "must not be empty")
	}
	return cmp.Or(userIDs("owners", t.Owners), userIDs("members", t.Members), webURL("api_url", &t.APIURL))
}

func userIDs(key string, ids []int64) error {
	if i := slices.IndexFunc(ids, func(id int64) bool { return id <= 0 }); i >= 0 {
		return badKey(key, "has %d, which is not a person's id; a group cannot be paired, only the people in it", ids[i])
	}
	return nil
}
