package app

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"rsc.io/qr"

	"claw/internal/api"
	"claw/internal/channel/telegram"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/meter"
	"claw/internal/model/providers"
	"claw/internal/webui"
)

// serveSetup adds the routes that save the owner's answers. Each is tried out before it is kept.
func (a *App) serveSetup(site *webui.Site) {
	site.HandleAs("setup", "POST /setup/model", a.setUpModel)
	site.HandleAs("setup", "POST /setup/telegram", a.setUpTelegram)
	site.HandleAs("setup", "GET /setup/telegram", func(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
		bot, err := checkBot(r.Context(), a.Config.Channels.Telegram)
		return api.Result(w, map[string]string{"bot": bot}, err)
	})
	site.HandleAs("setup", "POST /setup/qr", drawQR)
}

// A modelForm is what the owner typed or pasted.
type modelForm struct{ API, Model, URL, Key string }

func (f modelForm) provider() (config.Provider, error) {
	p := config.Provider{API: f.API, BaseURL: strings.TrimRight(strings.TrimSpace(f.URL), "/"), APIKey: strings.Trim(f.Key, " \t\r\n\"'")}
	if f.API == "" {
		var known bool
		if p, known = providers.Guess(f.Key); !known {
			return p, api.Invalid("That does not look like a key of Anthropic, OpenAI, Gemini or OpenRouter. Choose its provider from the list.")
		}
	}
	p.Model = cmp.Or(strings.TrimSpace(f.Model), p.Model)
	if p.Model == "" {
		return p, api.Invalid("Give the model's id at this provider.")
	}
	return p, nil
}

func (a *App) setUpModel(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var form modelForm
	if err := api.Decode(w, r, &form); err != nil {
		return err
	}
	p, err := form.provider()
	if err != nil {
		return err
	}
	// The two files are merged key by key, which could send the key of one to the address of the other.
	if typed, err := config.Typed(a.Config.Home); err != nil {
		return api.Invalid("%v", err)
	} else if t := typed.Providers["default"]; t != nil && cmp.Or(t.API, t.Model, t.BaseURL, t.APIKey, t.APIKeyEnv) != "" {
		return api.Invalid("config.toml has [providers.default], which wins over set-up. Change, rename or remove it there.")
	}
	if err := a.tryProvider(r.Context(), caller.User, p); err != nil {
		return api.Invalid("%v", err)
	}
	if err := a.UseProvider(p); err != nil {
		return err
	}
	// Providers in config.toml may come first in the chain.
	_, err = a.Directory.Update(r.Context(), caller.ID, func(u *chat.User) { u.Model = "default" })
	return api.Result(w, map[string]string{"model": p.Model}, err)
}

func (a *App) tryProvider(ctx context.Context, payer chat.User, settings config.Provider) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute) // a local server may first load the model
	defer cancel()
	chain, err := providers.New(&config.Config{Providers: map[string]*config.Provider{settings.Model: &settings}})
	if err != nil {
		return err
	}
	return a.tryChat(ctx, meter.Bill{User: payer, Purpose: "set-up"}, chain.Get(settings.Model))
}

// findBotToken picks a token out of a text, since BotFather's whole message may be pasted.
func findBotToken(pasted string) (token string, found bool) {
	isBreak := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("/?#%<>\"'`", r) }
	for word := range strings.FieldsFuncSeq(pasted, isBreak) {
		id, secret, _ := strings.Cut(word, ":")
		if id != "" && secret != "" && strings.Trim(id, "0123456789") == "" {
			return word, true
		}
	}
	return "", false
}

func (a *App) setUpTelegram(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	var form struct{ Token string }
	if err := api.Decode(w, r, &form); err != nil {
		return err
	}
	token, found := findBotToken(form.Token)
	if !found {
		return api.Invalid("A bot's token looks like 123456:ABC-def. @BotFather gives you one.")
	}
	settings := a.Config.Channels.Telegram
	settings.BotToken = token
	bot, err := checkBot(r.Context(), settings)
	if err != nil {
		return err
	}
	if err := config.Save(a.Config.Home, map[string]any{"channels.telegram.bot_token": settings.BotToken}); err != nil {
		return err
	}
	if err := config.Activate(a.Config.Home, telegram.Name); err != nil {
		return err
	}
	if saved, err := config.Load(a.Config.Home); err != nil {
		return api.Invalid("%v", err)
	} else if saved.Channels.Telegram.BotToken != settings.BotToken {
		return api.Invalid("config.toml has another bot_token, which wins over set-up. Change or remove it there.")
	}
	a.Restart()
	return api.Respond(w, map[string]string{"bot": bot})
}

func checkBot(ctx context.Context, settings config.Telegram) (username string, err error) {
	if settings.BotToken == "" {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if username, err = telegram.Check(ctx, settings); err != nil {
		return "", api.Invalid("%v", err)
	}
	return username, nil
}

// drawQR answers with the rows of a text's QR code, in which "#" is dark.
func drawQR(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	var form struct{ Text string }
	if err := api.Decode(w, r, &form); err != nil {
		return err
	}
	code, err := qr.Encode(form.Text, qr.L)
	if err != nil {
		return api.Invalid("%v", err)
	}
	rows := make([]string, code.Size)
	for y := range rows {
		row := []byte(strings.Repeat(" ", code.Size))
		for x := range row {
			if code.Black(x, y) {
				row[x] = '#'
			}
		}
		rows[y] = string(row)
	}
	return api.Respond(w, rows)
}
