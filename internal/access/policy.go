package access

import (
	"claw/internal/chat"
)

// A Permission is a right with the lowest rank that has it by default.
// The zero Permission is open to strangers.
type Permission struct {
	Name string // such as "security:devices"
	Rank chat.Rank
}

// Chat is the right to talk to the agent.
func Chat() Permission { return Permission{"agent:chat", chat.Guest} }

// A Policy holds the owner's changes to the ranks that permissions need.
type Policy map[string]chat.Rank

// Allows reports whether a rank has a permission. No policy can give one to strangers.
func (p Policy) Allows(rank chat.Rank, need Permission) bool {
	if least, ok := p[need.Name]; ok {
		return rank >= max(least, chat.Guest)
	}
	return rank >= need.Rank
}

// Check is the one check that every caller passes. Its refusal names the permission.
func (p Policy) Check(user chat.User, need Permission) error {
	if p.Allows(user.Rank, need) {
		return nil
	}
	refusal := "Access denied: requires " + need.Name + "."
	if user.Rank == chat.Stranger {
		refusal += " Ask the owner for a pairing code, then send: verify CODE"
	}
	return chat.Denied.Because(refusal)
}
