package models

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/meter"
	"claw/internal/text"
	"claw/internal/workspace"
)

// Transcribe is middleware that puts the words of a voice note into its message.
func (f *Feature) Transcribe(spaces workspace.Spaces) func(gateway.Handler) gateway.Handler {
	return func(next gateway.Handler) gateway.Handler {
		return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
			for _, file := range turn.Message.Files {
				if !file.Voice || file.Path == "" || turn.Resumed {
					continue
				}
				words, err := f.transcribe(ctx, spaces, turn.User, file)
				if err != nil {
					return chat.Reply{}, fmt.Errorf("I could not understand the voice note: %w", err) //nolint:staticcheck // said to the user
				}
				turn.Message.Text = strings.TrimSpace(turn.Message.Text + "\n" + text.Clean(words))
			}
			return next(ctx, turn)
		}
	}
}

func (f *Feature) transcribe(ctx context.Context, spaces workspace.Spaces, user chat.User, file chat.File) (words string, err error) {
	provider := f.Chain.Get(f.Config.Transcribe)
	if provider == nil {
		return "", errors.New("no transcription model is set up ([models].transcribe); please type instead")
	}
	audio, info, err := spaces.Open(file.Space, file.Path)
	if err != nil {
		return "", err
	}
	defer audio.Close()
	const bytesPerToken = 50 // a second of speech takes at least 1 KB, and at most 20 tokens
	tokens := int(info.Size()/bytesPerToken) + 1
	_, err = f.Meter.Pay(ctx, meter.Order{
		Bill: meter.Bill{User: user, Purpose: "transcription"}, Provider: provider, Input: tokens / 2, MostInput: tokens, MaxOutput: tokens/4 + 1,
	}, func(int) (usage chat.Usage, err error) {
		words, usage, err = provider.Transcribe(ctx, file.Name, audio)
		return usage, err
	})
	return words, err
}
