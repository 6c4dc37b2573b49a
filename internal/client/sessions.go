package client

import (
	"path/filepath"
	"slices"
	"time"
)

// maxSessions keeps the list quick to read for a script that starts a session with every message.
const maxSessions = 200

// Sessions is the list of sessions that a home remembers, the last used first.
type Sessions struct {
	Last     *string   `json:"last_session_id"`
	Sessions []Session `json:"sessions"`
}

// A Session is a conversation that this computer has taken part in.
type Session struct {
	ID        string    `json:"session_id"`
	CreatedAt time.Time `json:"created_at"`
}

func sessionsPath(home string) string { return filepath.Join(home, "sessions.json") }

// ReadSessions returns a home's list.
func ReadSessions(home string) (Sessions, error) {
	list := Sessions{Sessions: []Session{}}
	err := readJSON(sessionsPath(home), &list)
	return list, err
}

// RememberSession puts a session first in a home's list.
func RememberSession(home, id string) error {
	if list, _ := ReadSessions(home); list.Last != nil && *list.Last == id {
		return nil
	}
	return locked(home, func() error {
		list, _ := ReadSessions(home) // a damaged list starts anew
		session := Session{id, time.Now().UTC().Truncate(time.Second)}
		if i := slices.IndexFunc(list.Sessions, func(s Session) bool { return s.ID == id }); i >= 0 {
			session = list.Sessions[i]
			list.Sessions = slices.Delete(list.Sessions, i, i+1)
		}
		all := slices.Insert(list.Sessions, 0, session)
		return writeJSON(sessionsPath(home), Sessions{Last: &id, Sessions: all[:min(len(all), maxSessions)]})
	})
}

// ForgetSessions empties a home's list. The conversations stay on the gateway.
func ForgetSessions(home string) error { return remove(home, sessionsPath(home)) }
