package users

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/workspace"
)

func (s *Service) remove(_ http.ResponseWriter, r *http.Request, user chat.User) (any, error) {
	if user.Rank == chat.Owner {
		return nil, api.Invalid("the owner cannot be removed")
	}
	g, result := s.Server.Gateway, map[string]any{"removed": true, "user_id": user.ID}
	conversations, err := conversationsOf(g.DB.Read(r.Context()), user.ID)
	if err != nil {
		return nil, err
	}
	// Clear works in small steps, so that the transaction below does not hold up everyone's writes.
	for _, conversation := range conversations {
		_ = s.Agent.Clear(r.Context(), conversation, user.ID) // the user can make it fail, and what it leaves goes below
	}
	if err := g.DB.Write(r.Context(), func(tx *store.Tx) error {
		devices, err := g.Directory.Devices(tx, user.ID)
		if err != nil {
			return err
		}
		for _, device := range devices {
			if device.Vouched {
				result["warning"] = fmt.Sprintf("Take %s out of [channels.%s] in config.toml, or the next start lets them in again.", device.Source, device.Channel)
			}
			if err := g.Evict(tx, device); err != nil {
				return err
			}
		}
		return s.erase(tx, user.ID)
	}); err != nil {
		return nil, err
	}
	if err := removeSpace(g.Spaces, user.ID); err != nil {
		return nil, err
	}
	return result, g.DB.Scrub(r.Context())
}

func conversationsOf(r store.Reader, userID string) ([]string, error) {
	return store.All(r, store.Column[string], `SELECT DISTINCT conversation FROM log WHERE space = $1`, userID)
}

// removeSpace also deletes folders that are read-only, as Go's module cache is.
func removeSpace(spaces workspace.Spaces, userID string) error {
	_ = os.Chmod(spaces.Dir(userID), 0o700) // RemoveAll reports what matters of these faults
	if root, err := spaces.Root(userID); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		_ = root.Close()
	}
	return os.RemoveAll(spaces.Dir(userID))
}

// erase deletes a user, and the rows that do not go with theirs by themselves.
func (s *Service) erase(tx *store.Tx, userID string) error {
	g := s.Server.Gateway
	if err := g.Stop(tx, gateway.Selection{UserID: userID}); err != nil {
		return err
	}
	conversations, err := conversationsOf(tx, userID)
	if err != nil {
		return err
	}
	for _, conversation := range conversations {
		if err := s.Agent.Forget(tx, conversation); err != nil {
			return err
		}
	}
	for _, query := range []string{
		`DELETE FROM outbox WHERE chat LIKE $1 || '/%'`,
		`DELETE FROM received WHERE id LIKE '%:' || $1 || '/%'`, // these ids hold the names of their sessions
		`DELETE FROM spend WHERE user_id = $1`,
		`DELETE FROM users WHERE id = $1`,
	} {
		if err := tx.Exec(query, userID); err != nil {
			return err
		}
	}
	g.Directory.Changed(tx)
	return g.DB.PurgeTrigrams(tx)
}
