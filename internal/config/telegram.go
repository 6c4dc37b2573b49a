package config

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

func (t *Telegram) check() error { return webURL("api_url", &t.APIURL) }
