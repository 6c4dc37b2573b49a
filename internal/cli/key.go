package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"claw/internal/app"
	"claw/internal/config"
	"claw/internal/model/providers"
)

// askForKey asks once for an API key, and keeps the answer.
func askForKey(ctx context.Context, gateway *app.App) error {
	if _, err := os.Stat(filepath.Join(gateway.Config.Home, config.SavedName)); err == nil {
		return nil
	}
	fmt.Println("Claw needs a model, and found no API key and no Ollama.")
	for {
		fmt.Print("Paste an Anthropic, OpenAI, Gemini or OpenRouter API key, or press Enter to skip: ")
		key, err := readSecret(ctx)
		if err != nil {
			return err
		} else if key == "" {
			return config.Save(gateway.Config.Home, nil)
		}
		if provider, ok := providers.Guess(key); ok {
			fmt.Printf("Using %s. The key is kept in %s.\n", provider.Model, filepath.Join(gateway.Config.Home, config.SavedName))
			return gateway.UseProvider(provider)
		}
		fmt.Println("That does not look like a key of theirs. For any other provider, skip this and see docs/models.md.")
	}
}

// readSecret reads a line without showing it, and leaves the terminal as it was, also after Ctrl-C.
func readSecret(ctx context.Context) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, before) //nolint:errcheck // nothing more can be done
	typed := make(chan string, 1)
	go func() { // a signal does not end the read
		defer close(typed)
		if secret, err := term.NewTerminal(os.Stdin, "").ReadPassword(""); err == nil {
			typed <- secret
		}
	}()
	select {
	case secret, ok := <-typed:
		if ok {
			return strings.TrimSpace(secret), nil
		}
	case <-ctx.Done():
	}
	return "", exitInterrupt
}
