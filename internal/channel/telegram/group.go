package telegram

import "strings"

// IsGroup implements gateway.Grouper.
func (c *Channel) IsGroup(chatID string) bool { return strings.HasPrefix(chatID, "-") }
