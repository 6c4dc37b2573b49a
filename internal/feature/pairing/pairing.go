// Package pairing lets people in. Someone who is known makes a six-digit code,
// and the source that presents it becomes a device. Codes and the counts of
// wrong guesses are in the database, so the limits hold across restarts and gateways.
package pairing

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
)

// CodeLife is how long a code is good for.
const CodeLife = 5 * time.Minute

const (
	// maxCodes bounds one user's codes, since each makes a guess likelier to hit.
	maxCodes = 20
	maxName  = 64
	lock     = "pairing"
	// keepExpired lets whoever is late be told so.
	keepExpired = time.Hour
)

// The reasons for which Redeem refuses a code. All are chat.Denied.
var (
	ErrInvalid = chat.Denied.Because("Pairing failed: Invalid or expired code")
	ErrExpired = chat.Denied.Because("Pairing failed: Code expired (valid 5 minutes)")
	ErrBlocked = chat.Denied.Because("Pairing failed: Too many wrong codes. Try again in 15 minutes.")
	ErrTaken   = chat.Denied.Because("Pairing failed: This device is signed in as someone else. Send the code from the new device, or unpair this one first.")
)

// A Service makes and redeems codes, and manages the paired devices.
type Service struct {
	Gateway *gateway.Gateway
	// Labels is what a new device is called, by channel.
	Labels map[string]string
	// TokenChannel is the channel whose sources last only as long as a connection, and so get a token.
	TokenChannel string
}

// A code is what a six-digit secret stands for.
type code struct {
	maker   chat.User
	invitee string
	expires time.Time
}

// userFor is whose device the code makes. Each user has an allowance, so only the owner can make any number of guests.
func (c code) userFor(a Attempt) chat.User {
	switch {
	case a.Guest != "" && c.maker.Rank == chat.Owner:
		return chat.User{ID: access.GuestID(a.Channel, a.Source), Name: a.Guest, Rank: chat.Guest}
	case a.Guest != "" && c.maker.Rank == chat.Member:
		return chat.User{ID: access.GuestID("of", c.maker.ID), Name: c.maker.Name + "'s device", Rank: chat.Guest}
	case c.invitee != "":
		return chat.User{ID: uuid.NewString(), Name: c.invitee, Rank: chat.Member}
	}
	return c.maker
}

// Code returns a code that signs in as the user. Unpairing the device that asked, if one is given, cancels it.
func (s *Service) Code(ctx context.Context, userID, deviceID string) (string, error) {
	return s.issue(ctx, userID, "", deviceID)
}

// Invite returns a code that makes a new member of that name. The caller checks the right to.
func (s *Service) Invite(ctx context.Context, name, deviceID string) (string, error) {
	name = label(name)
	if name == "" || len(name) > maxName {
		return "", chat.Refused.Because(fmt.Sprintf("The new member needs a name, of at most %d bytes.", maxName))
	}
	return s.issue(ctx, s.Gateway.Directory.OwnerID(), name, deviceID)
}

func (s *Service) issue(ctx context.Context, userID, invitee, deviceID string) (digits string, err error) {
	err = s.Gateway.DB.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock(lock); err != nil {
			return err
		}
		if err := tx.Exec(`DELETE FROM pairing_codes WHERE expires_at < $1 OR user_id = $2 AND hash NOT IN
			(SELECT hash FROM pairing_codes WHERE user_id = $2 ORDER BY expires_at DESC LIMIT $3)`,
			time.Now().Add(-keepExpired).UnixMilli(), userID, maxCodes-1); err != nil {
			return err
		}
		for {
			n, _ := rand.Int(rand.Reader, big.NewInt(1e6)) // the system's source never fails
			digits = fmt.Sprintf("%06d", n)
			added, err := tx.Change(`INSERT INTO pairing_codes (hash, user_id, device_id, invitee, expires_at)
				VALUES ($1, $2, NULLIF($3, ''), $4, $5) ON CONFLICT DO NOTHING`,
				access.Hash(digits), userID, deviceID, invitee, time.Now().Add(CodeLife).UnixMilli())
			if added > 0 || err != nil {
				return err
			}
		}
	})
	return digits, err
}

// An Attempt is a code as someone typed it, and the device that it is to make.
type Attempt struct {
	Code string
	// Guesser is who is charged with a wrong code, such as a browser's address. It is Source unless set.
	Guesser string

	Channel string
	Source  string // a new one unless set
	Chat    string // empty if nothing can be pushed to the device
	Label   string
	// Guest, if set, has the source pair as a guest whoever made the code, and names the guest that the owner's code makes.
	Guest string
}

// Redeem spends a code and makes the device. signIn runs in the same transaction, to issue tokens.
func (s *Service) Redeem(ctx context.Context, a Attempt, signIn func(*store.Tx, access.Device) error) (device access.Device, err error) {
	err = s.spend(ctx, a, func(tx *store.Tx, c code) error {
		user := c.userFor(a)
		if err := s.Gateway.Directory.Create(tx, user); err != nil {
			return err
		}
		id, now := uuid.NewString(), time.Now()
		device = access.Device{
			ID: id, UserID: user.ID, Channel: a.Channel, Source: cmp.Or(a.Source, id), Chat: a.Chat,
			Label: label(cmp.Or(a.Label, s.Labels[a.Channel], a.Channel)), Paired: now, Seen: now,
		}
		if err := s.Gateway.Directory.AddDevice(tx, device); err != nil {
			return err
		}
		return signIn(tx, device)
	})
	return device, err
}

// spend is the one place where a code is checked. It gives a good one to use, and
// deletes it unless that fails. A bad one is counted.
func (s *Service) spend(ctx context.Context, a Attempt, use func(*store.Tx, code) error) error {
	hash, guesser := access.Hash(bareCode(a.Code)), a.Channel+":"+cmp.Or(a.Guesser, a.Source)
	var refusal error // kept apart from the transaction's error, so that the count commits
	err := s.Gateway.DB.Write(ctx, func(tx *store.Tx) error {
		refusal = nil // the transaction may be run again
		if err := tx.Lock(lock); err != nil {
			return err
		}
		if blocked, err := guessesBySource().full(tx, guesser); err != nil || blocked {
			refusal = ErrBlocked
			return err
		}
		c, err := findCode(tx, hash)
		if errors.Is(err, ErrInvalid) || errors.Is(err, ErrExpired) {
			refusal = err
			return s.wrongGuess(tx, guesser)
		} else if err != nil {
			return err
		}
		if err := use(tx, c); err != nil {
			return err
		}
		return tx.Exec(`DELETE FROM pairing_codes WHERE hash = $1`, hash)
	})
	return cmp.Or(err, refusal)
}

// findCode returns an open code, or ErrInvalid or ErrExpired.
func findCode(tx *store.Tx, hash string) (code, error) {
	c, err := store.One(tx, func(c *code) []any {
		return []any{&c.maker.ID, &c.maker.Name, &c.maker.Rank, &c.invitee, store.Time(&c.expires)}
	}, `SELECT id, name, rank, invitee, expires_at FROM pairing_codes JOIN users ON id = user_id WHERE hash = $1`, hash)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return c, ErrInvalid
	case err == nil && !time.Now().Before(c.expires):
		return c, ErrExpired
	}
	return c, err
}

// bareCode drops what people type in and around a code, as in "582 743", "582-743" and "<582743>.".
func bareCode(typed string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Dash, r) {
			return -1
		}
		return r
	}, strings.Trim(typed, ` ."'“”‘’<>`))
}
