package providers

import (
	"cmp"
	"context"
	"time"

	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/model/ollama"
)

// The price of a million tokens of a model that nothing is known about: high, so that the caps still hold.
const (
	unknownIn  = 15 * chat.Dollar
	unknownOut = 75 * chat.Dollar
)

// usualWindow is the most that Claw uses of a window unless context_tokens says more. A chat
// never ends, so it fills any window, and each message to a full million would cost dollars.
const usualWindow = 200_000

const askTimeout = 3 * time.Second

// A describer is a model whose server can tell its limits.
type describer interface {
	Describe(context.Context) (model.Info, error)
}

// lookup takes each fact from the configuration, else the table, else the server.
func lookup(settings config.Provider, m model.Model) func(context.Context) (model.Info, bool) {
	return func(ctx context.Context) (info model.Info, final bool) {
		info, complete := known(settings)
		final = true
		if server, ok := m.(describer); ok && !complete && settings.ContextTokens == 0 {
			ctx, cancel := context.WithTimeout(ctx, askTimeout)
			defer cancel()
			told, err := server.Describe(ctx)
			if err == nil {
				info.Window, info.MaxOutput, info.Vision = told.Window, told.MaxOutput, told.Vision
			}
			// A server that is down or still loading will know later, as will an Ollama once the model is pulled.
			class := model.ClassOf(err)
			refused := class == model.BadRequest || class == model.Auth
			final = err == nil || (refused && settings.API != "ollama")
		}
		info.Window = cmp.Or(settings.ContextTokens, min(info.Window, usualWindow))
		info.MaxOutput = cmp.Or(settings.MaxOutputTokens, info.MaxOutput)
		if settings.Vision != nil {
			info.Vision = *settings.Vision
		}
		if settings.PriceIn != nil {
			info.Price = priced(settings.API, chat.USD(*settings.PriceIn), info.Out)
		}
		if settings.PriceOut != nil {
			info.Out = chat.USD(*settings.PriceOut)
		}
		return info, final
	}
}

// known is what can be said of a model without its server.
func known(settings config.Provider) (info model.Info, complete bool) {
	if settings.API == "ollama" {
		return model.Info{Window: ollama.MaxWindow, Vision: true}, false
	}
	if info, ok := listed(settings.Model, settings.ContextTokens); ok {
		return info, true
	}
	return model.Info{Vision: true, Price: priced(settings.API, unknownIn, unknownOut)}, false
}

// priced derives the cache's prices from the price of input.
func priced(api string, in, out chat.Money) model.Price {
	price := model.Price{In: in, Out: out, CacheRead: in / 10, CacheWrite: in + in/4}
	switch api {
	case "openai":
		price.CacheRead = in / 2 // the smallest discount among the many servers of this API
	case "gemini", "ollama":
		price.CacheWrite = in
	}
	return price
}
