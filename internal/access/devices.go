package access

import (
	"context"
	"iter"
	"maps"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/store"
)

// A Device ties one source on one channel to a user.
type Device struct {
	ID      string
	UserID  string
	Channel string
	Source  string
	Chat    string // its private chat; empty if nothing can be pushed to it
	Label   string
	Vouched bool // named by the configuration, not paired
	Paired  time.Time
	Seen    time.Time
}

// Address is the device's private chat.
func (d Device) Address() chat.Address { return chat.Address{Channel: d.Channel, Chat: d.Chat} }

type origin struct{ channel, source string }

const selectDevices = `SELECT id, user_id, channel, source, chat, label, vouched, paired_at, seen_at FROM devices`

func deviceFields(d *Device) []any {
	return []any{&d.ID, &d.UserID, &d.Channel, &d.Source, &d.Chat, &d.Label, &d.Vouched, store.Time(&d.Paired), store.Time(&d.Seen)}
}

// Device returns the device of a source, or store.ErrNotFound.
func (d *Directory) Device(ctx context.Context, channel, source string) (Device, error) {
	return cached(d, func(c *cache) map[origin]Device { return c.devices }, origin{channel, source}, func() (Device, error) {
		return store.One(d.db.Read(ctx), deviceFields, selectDevices+` WHERE channel = $1 AND source = $2`, channel, source)
	})
}

// DeviceOf returns the device that a DeviceToken's secret proves, or ErrBadToken.
func (d *Directory) DeviceOf(ctx context.Context, secret string) (Device, error) {
	token, err := d.Authenticate(ctx, DeviceToken, secret)
	if err != nil {
		return Device{}, err
	}
	return store.One(d.db.Read(ctx), deviceFields, selectDevices+` WHERE id = $1`, token.DeviceID)
}

// Devices lists a user's devices, or everyone's for "", the last used first.
func (d *Directory) Devices(r store.Reader, userID string) ([]Device, error) {
	if userID == "" {
		return store.All(r, deviceFields, selectDevices+` ORDER BY seen_at DESC, id`)
	}
	return store.All(r, deviceFields, selectDevices+` WHERE user_id = $1 ORDER BY seen_at DESC, id`, userID)
}

// OwnerSources yields the owner's sources on a channel: at once, and after each change to the directory, until ctx ends.
func (d *Directory) OwnerSources(ctx context.Context, channel string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		changes := clock.NewBell()
		defer d.changed.Subscribe(func(struct{}) { changes.Ring() })()
		for {
			sources, err := store.All(d.db.Read(ctx), store.Column[string], `SELECT source FROM devices WHERE channel = $1 AND user_id = $2`, channel, d.ownerID)
			if err == nil && !yield(sources) { // a read that failed is made up for at the next change
				return
			}
			if !changes.Wait(ctx) {
				return
			}
		}
	}
}

// AddDevice adds a device, in place of any that its source had.
func (d *Directory) AddDevice(tx *store.Tx, v Device) error {
	if err := tx.Exec(`DELETE FROM devices WHERE channel = $1 AND source = $2`, v.Channel, v.Source); err != nil {
		return err
	}
	d.Changed(tx)
	return tx.Exec(`INSERT INTO devices (id, user_id, channel, source, chat, label, vouched, paired_at, seen_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		v.ID, v.UserID, v.Channel, v.Source, v.Chat, v.Label, v.Vouched, store.Time(&v.Paired), store.Time(&v.Seen))
}

// LabelDevice sets a device's label.
func (d *Directory) LabelDevice(tx *store.Tx, id, label string) error {
	d.Changed(tx)
	return tx.Exec(`UPDATE devices SET label = $2 WHERE id = $1`, id, label)
}

// RemoveDevice removes a device with its tokens.
func (d *Directory) RemoveDevice(tx *store.Tx, id string) error {
	d.Changed(tx)
	return tx.Exec(`DELETE FROM devices WHERE id = $1`, id)
}

// Touch notes that a device is in use. It returns the write that records it,
// or nil where the record is recent enough.
func (d *Directory) Touch(v Device) func(*store.Tx) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(v.Seen) < time.Minute && d.cache.lastUsed[v.UserID] == v.ID {
		return nil
	}
	v.Seen, d.cache.lastUsed[v.UserID] = time.Now(), v.ID
	if key := (origin{v.Channel, v.Source}); d.cache.devices[key].ID == v.ID {
		d.cache.devices[key] = v
	}
	return func(tx *store.Tx) error {
		return tx.Exec(`UPDATE devices SET seen_at = $2 WHERE id = $1`, v.ID, store.Time(&v.Seen))
	}
}

// Vouch makes exactly these sources of a channel count as the owner, or each as a
// member, with no pairing. A source's private chat must bear the source's name.
// A member who is taken out and put back is the same user again.
func (d *Directory) Vouch(ctx context.Context, channel string, ranks map[string]chat.Rank) error {
	userOf := func(source string) string {
		if ranks[source] == chat.Owner {
			return d.ownerID
		}
		return derivedID("member", channel, source)
	}
	return d.db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("vouch"); err != nil {
			return err
		}
		vouched, err := store.All(tx, deviceFields, selectDevices+` WHERE channel = $1 AND vouched`, channel)
		if err != nil {
			return err
		}
		missing := maps.Clone(ranks)
		for _, v := range vouched {
			if ranks[v.Source] != chat.Stranger && v.UserID == userOf(v.Source) {
				delete(missing, v.Source)
			} else if err := d.RemoveDevice(tx, v.ID); err != nil {
				return err
			}
		}
		for source, rank := range missing {
			if err := d.Create(tx, chat.User{ID: userOf(source), Name: channel + " " + source, Rank: rank}); err != nil {
				return err
			}
			if err := d.AddDevice(tx, Device{
				ID: derivedID("device", channel, source), UserID: userOf(source),
				Channel: channel, Source: source, Chat: source, Vouched: true, Paired: time.Now(),
			}); err != nil {
				return err
			}
		}
		return nil
	})
}
