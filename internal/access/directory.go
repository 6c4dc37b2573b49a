// Package access knows who is who and who may do what: users, their devices
// and tokens, and the policy.
package access

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"claw/internal/chat"
	"claw/internal/store"
)

// A Directory holds the users, devices and tokens.
type Directory struct {
	// Rezoned, if set, runs in the transaction that changes a user's time zone.
	Rezoned func(*store.Tx, chat.User) error

	db      *store.DB
	changed store.Topic[struct{}]
	ownerID string

	mu sync.Mutex
	// The caches are replaced at any change, so a reader that raced with it fills a dead one.
	cache *cache
}

type cache struct {
	users    map[string]chat.User
	devices  map[origin]Device
	lastUsed map[string]string // user → device
}

// Open opens the directory, and creates the owner on a first start.
func Open(ctx context.Context, db *store.DB, ownerName string) (*Directory, error) {
	d := &Directory{db: db, changed: store.NewTopic[struct{}](db, "directory")}
	d.forget()
	d.changed.Subscribe(func(struct{}) { d.forget() })
	db.OnGap(d.forget)
	err := db.Write(ctx, func(tx *store.Tx) (err error) {
		if err := d.Create(tx, chat.User{ID: uuid.NewString(), Name: ownerName, Rank: chat.Owner}); err != nil {
			return err
		}
		d.ownerID, err = store.One(tx, store.Column[string], `SELECT id FROM users WHERE rank = 3`)
		return err
	})
	return d, err
}

func (d *Directory) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cache = &cache{map[string]chat.User{}, map[origin]Device{}, map[string]string{}}
}

// Changed must be called by any transaction that alters or removes a user or a device.
func (d *Directory) Changed(tx *store.Tx) { tx.OnCommit(func() { d.changed.Publish(struct{}{}) }) }

// cached returns a row of one of the caches, loading it if need be.
func cached[K comparable, V any](d *Directory, pick func(*cache) map[K]V, key K, load func() (V, error)) (V, error) {
	d.mu.Lock()
	rows := pick(d.cache)
	row, ok := rows[key]
	d.mu.Unlock()
	if ok {
		return row, nil
	}
	row, err := load()
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		if len(rows) >= 20_000 {
			clear(rows)
		}
		rows[key] = row
	}
	return row, err
}

// OwnerID is the id of the one owner.
func (d *Directory) OwnerID() string { return d.ownerID }

const selectUsers = `SELECT id, name, rank, plan, preferences, created_at FROM users`

func userFields(u *chat.User) []any {
	return []any{&u.ID, &u.Name, &u.Rank, &u.Plan, store.JSON(&u.Preferences), store.Time(&u.Created)}
}

// User returns a user, or store.ErrNotFound.
func (d *Directory) User(ctx context.Context, id string) (chat.User, error) {
	return cached(d, func(c *cache) map[string]chat.User { return c.users }, id, func() (chat.User, error) {
		return store.One(d.db.Read(ctx), userFields, selectUsers+` WHERE id = $1`, id)
	})
}

// Users lists everyone, oldest first.
func (d *Directory) Users(ctx context.Context) ([]chat.User, error) {
	return store.All(d.db.Read(ctx), userFields, selectUsers+` ORDER BY created_at, id`)
}

// Create adds a user, unless that id exists already.
func (d *Directory) Create(tx *store.Tx, u chat.User) error {
	return tx.Exec(`INSERT INTO users (id, name, rank, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		u.ID, u.Name, int(u.Rank), store.Now())
}

// Update changes a user's name, plan or preferences.
func (d *Directory) Update(ctx context.Context, id string, change func(*chat.User)) (u chat.User, err error) {
	err = d.db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("user " + id); err != nil {
			return err
		}
		if u, err = store.One(tx, userFields, selectUsers+` WHERE id = $1`, id); err != nil {
			return err
		}
		zone := u.Timezone
		if change(&u); u.Timezone != zone && d.Rezoned != nil {
			if err := d.Rezoned(tx, u); err != nil {
				return err
			}
		}
		d.Changed(tx)
		return tx.Exec(`UPDATE users SET name = $2, plan = $3, preferences = $4 WHERE id = $1`, id, u.Name, u.Plan, store.JSON(u.Preferences))
	})
	return u, err
}

// Guest returns the guest user of a source, and creates it at first need.
func (d *Directory) Guest(ctx context.Context, channel, source, name string) (chat.User, error) {
	id := GuestID(channel, source)
	guest, err := d.User(ctx, id)
	if !errors.Is(err, store.ErrNotFound) {
		return guest, err
	}
	guest = chat.User{ID: id, Name: name, Rank: chat.Guest, Plan: "free", Created: time.Now()}
	return guest, d.db.Write(ctx, func(tx *store.Tx) error { return d.Create(tx, guest) })
}

// GuestID is the id that a source's guest user has, once it exists.
func GuestID(channel, source string) string { return derivedID("guest", channel, source) }

// derivedID is the same whenever the same source turns up in the same part.
func derivedID(part, channel, source string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(part+":"+channel+":"+source)).String()
}
