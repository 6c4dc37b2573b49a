// Package chat is Claw's vocabulary: who speaks, where, and what is said.
// It imports nothing else of Claw's, and everything else may import it.
package chat

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Rank says how far a user is trusted. Each rank includes those below it.
type Rank int

// The ranks, from least to most trusted.
const (
	Stranger Rank = iota
	Guest
	Member
	Owner
)

func rankNames() []string { return []string{"stranger", "guest", "member", "owner"} }

func (r Rank) String() string { return rankNames()[r] }

// MarshalText writes the rank's name.
func (r Rank) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a rank's name in any letter case.
func (r *Rank) UnmarshalText(name []byte) error {
	i := slices.Index(rankNames(), strings.ToLower(strings.TrimSpace(string(name))))
	if i < 0 {
		return fmt.Errorf("%q is not one of %s", name, strings.Join(rankNames(), ", "))
	}
	*r = Rank(i)
	return nil
}

// A User is a person or peer with their own workspace, memory and budget.
// The zero User is a stranger.
type User struct {
	ID      string
	Name    string
	Rank    Rank
	Plan    string
	Created time.Time
	Preferences
}

// Preferences are a user's own choices. An empty field means the gateway's default.
type Preferences struct {
	Model    string `json:"model,omitempty"` // a provider's name
	Timezone string `json:"timezone,omitempty"`
	Language string `json:"language,omitempty"`
	City     string `json:"city,omitempty"`
}

// Location is the user's time zone, or the gateway's until they set one.
func (p Preferences) Location() *time.Location {
	if p.Timezone != "" {
		if zone, err := time.LoadLocation(p.Timezone); err == nil {
			return zone
		}
	}
	return time.Local
}
