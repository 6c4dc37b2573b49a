package telegram

import (
	"context"
	"slices"
	"strings"

	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/text"
)

type object = map[string]any

// publishMenus sets a member's command menu for everyone, and keeps the owner's in the owner's chats.
func (c *Channel) publishMenus(ctx context.Context, in gateway.Inbox) {
	c.attempt(ctx, "setMyCommands", object{"commands": menu(in, chat.Member), "scope": object{"type": "default"}})
	if c.Owners == nil {
		return
	}
	scope := func(source string) object { return object{"type": "chat", "chat_id": parsePlace(source).Chat} }
	var before []string
	for owners := range c.Owners(ctx) {
		for _, source := range before {
			if !slices.Contains(owners, source) {
				c.attempt(ctx, "deleteMyCommands", object{"scope": scope(source)})
			}
		}
		for _, source := range owners {
			if !slices.Contains(before, source) {
				c.attempt(ctx, "setMyCommands", object{"commands": menu(in, chat.Owner), "scope": scope(source)})
			}
		}
		before = owners
	}
}

// Telegram's limits on a menu.
const (
	maxCommands    = 100
	maxCommandName = 32
	maxDescription = 250 // leaves room for an ellipsis
)

// menu leaves out what would make Telegram refuse all of it.
func menu(in gateway.Inbox, rank chat.Rank) []object {
	lines := []object{}
	for _, command := range in.Commands(rank) {
		validName := len(command.Name) <= maxCommandName && strings.Trim(command.Name, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
		if validName && command.Help != "" && len(lines) < maxCommands {
			lines = append(lines, object{"command": command.Name, "description": text.Line(command.Help, maxDescription)})
		}
	}
	return lines
}
