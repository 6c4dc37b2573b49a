package app

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"rsc.io/qr"

	"claw/internal/api"
	"claw/internal/channel/telegram"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/model/providers"
	"claw/internal/webui"
)

// serveSetup adds the routes that save the owner's answers. Each is tried out before it is kept.
func (a *App) serveSetup(site *webui.Site) {
	site.HandleAs("setup", "POST /setup/model", a.setUpModel)
	site.HandleAs("setup", "POST /setup/telegram", a.setUpTelegram)
	site.HandleAs("setup", "GET /setup/telegram", func(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
		bot, err := checkBot(r.Context(), a.Config.Channels.Telegram)
		return respond(w, map[string]string{"bot": bot}, err)
	})
	site.HandleAs("setup", "POST /setup/qr", drawQR)
}

func (a *App) setUpModel(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var form struct{ API, Model, URL, Key string }
	if err := api.Decode(w, r, &form); err != nil {
		return err
	}
	p, known := config.Provider{API: form.API, BaseURL: strings.TrimRight(strings.TrimSpace(form.URL), "/"), APIKey: strings.Trim(form.Key, " \t\r\n\"'")}, true
	if form.API == "" {
		p, known = providers.Guess(form.Key)
	}
	if p.Model = cmp.Or(strings.TrimSpace(form.Model), p.Model); !known {
		return api.Invalid("That does not look like a key of Anthropic, OpenAI, Gemini or OpenRouter. Choose its provider from the list.")
	} else if p.Model == "" {
		return api.Invalid("Give the model's id at this provider.")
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
	_, err := a.Directory.Update(r.Context(), caller.ID, func(u *chat.User) { u.Model = "default" })
	return respond(w, map[string]string{"model": p.Model}, err)
}

// tryProvider makes one small, metered call.
func (a *App) tryProvider(ctx context.Context, payer chat.User, settings config.Provider) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute) // a local server may first load the model
	defer cancel()
	chain, err := providers.New(&config.Config{Providers: map[string]*config.Provider{settings.Model: &settings}})
	if err != nil {
		return err
	}
	p := chain.Get(settings.Model)
	order := meter.Order{Bill: meter.Bill{User: payer, Purpose: "set-up"}, Provider: p, Input: 20, MostInput: 200, MaxOutput: 256}
	_, err = a.Meter.Pay(ctx, order, func(maxOutput int) (chat.Usage, error) {
		response, err := p.Stream(ctx, &model.Request{Messages: []*model.Message{{Role: model.User, Text: "Say OK."}}, MaxTokens: maxOutput}, nil)
		return response.Usage, err
	})
	return err
}

func (a *App) setUpTelegram(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	var form struct{ Token string }
	if err := api.Decode(w, r, &form); err != nil {
		return err
	}
	settings := a.Config.Channels.Telegram
	// BotFather's whole message may be pasted.
	words := strings.FieldsFunc(form.Token, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("/?#%<>\"'`", r) })
	i := slices.IndexFunc(words, func(word string) bool {
		id, secret, _ := strings.Cut(word, ":")
		return id != "" && secret != "" && strings.Trim(id, "0123456789") == ""
	})
	if i < 0 {
		return api.Invalid("A bot's token looks like 123456:ABC-def. @BotFather gives you one.")
	}
	settings.BotToken = words[i]
	bot, err := checkBot(r.Context(), settings)
	if err != nil {
		return err
	}
	if err := config.Save(a.Config.Home, map[string]any{"channels.telegram.bot_token": settings.BotToken}); err != nil {
		return err
	} else if err := config.Activate(a.Config.Home, telegram.Name); err != nil {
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
