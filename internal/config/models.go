package config

// Models says which providers answer, and in what order.
type Models struct {
	Chain      []string `toml:"chain"`
	Embed      string   `toml:"embed"`
	Transcribe string   `toml:"transcribe"`
}

// A Provider is one model at one API.
type Provider struct {
	API           string   `toml:"api"`
	Model         string   `toml:"model"`
	BaseURL       string   `toml:"base_url"`
	APIKey        string   `toml:"api_key"`
	APIKeyEnv     string   `toml:"api_key_env"`
	ContextTokens int      `toml:"context_tokens"`
	PriceIn       *float64 `toml:"price_in"`
	PriceOut      *float64 `toml:"price_out"`
}

func (p *Provider) check() error {
	return oneOf("api", &p.API, "anthropic", "openai", "openai-responses", "gemini", "ollama")
}
