package whatsapp

import (
	"context"
	"errors"

	"claw/internal/clock"
	"claw/internal/protocol"
	"claw/internal/store"
)

// A record is how the link stands. It lies in the database, so that any gateway can show it
// and take an order for the one that runs the channel, and so that a ban outlasts a restart.
type record struct {
	protocol.WhatsApp
	// Orders counts the owner's. A connection serves one, and ends with the next.
	Orders int64 `json:"orders"`
	// Phone is the number to link by a code.
	Phone string `json:"phone,omitempty"`
	// UseFor is the number to which Use applies; empty for whichever is linked next.
	UseFor string `json:"use_for,omitempty"`
}

func load(r store.Reader) (record, error) {
	found, err := store.One(r, func(r *record) []any { return []any{store.JSON(r)} }, `SELECT record FROM whatsapp`)
	if errors.Is(err, store.ErrNotFound) {
		return record{WhatsApp: protocol.WhatsApp{State: protocol.WhatsAppUnlinked}}, nil
	}
	return found, err
}

// update changes the record, and returns it.
func (c *Channel) update(ctx context.Context, change func(*store.Tx, *record) error) (r record, err error) {
	err = c.gateway.DB.Write(ctx, func(tx *store.Tx) (err error) {
		if err := tx.Lock(Name); err != nil {
			return err
		}
		if r, err = load(tx); err != nil {
			return err
		}
		before := r
		if err := change(tx, &r); err != nil || r == before {
			return err
		}
		r.Revision++
		if r.State != protocol.WhatsAppLinking {
			r.QR, r.Code, r.Phone = "", "", ""
		}
		tx.OnCommit(func() { c.changed.Publish(struct{}{}) })
		return tx.Exec(`INSERT INTO whatsapp (id, record) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET record = excluded.record`, store.JSON(r))
	})
	return r, err
}

// await returns the record once it is as wanted, or as it stood when ctx ended.
func (c *Channel) await(ctx context.Context, wanted func(record) bool) (record, error) {
	changed := clock.NewBell()
	defer c.changed.Subscribe(func(struct{}) { changed.Ring() })()
	defer c.gateway.DB.OnGap(changed.Ring)()
	for {
		r, err := load(c.gateway.DB.Read(context.WithoutCancel(ctx)))
		if err != nil || wanted(r) {
			return r, err
		}
		if !changed.Wait(ctx) {
			return r, nil
		}
	}
}
