package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"claw/internal/clock"
)

const (
	// pulse is how often a gateway renews its row and looks for dead ones.
	pulse = time.Second
	// leaseTerm is how long a silent gateway keeps its work.
	leaseTerm = 6 * time.Second
)

// A cluster is this gateway's membership among those that share a PostgreSQL.
type cluster struct {
	p       *postgres
	notices *notices
	process string
	stop    context.CancelFunc
	running sync.WaitGroup
	termEnd atomic.Pointer[time.Time] // unless it is renewed

	mu    sync.Mutex
	id    string // changes when its leases are lost, so that nothing from before can write
	held  map[*lease]bool
	stuck map[string]bool // leases that could not be given up
}

type lease struct {
	name, gateway string
	lose          context.CancelCauseFunc
	termEnd       *atomic.Pointer[time.Time]
}

type leaseKey struct{}

// Lapsed reports whether the term of a context's lease is over. A gateway that wakes from a pause runs on
// for a moment before that context ends, so it asks just before an act that no Write fences.
func Lapsed(ctx context.Context) bool {
	l, held := ctx.Value(leaseKey{}).(*lease)
	return held && time.Now().After(*l.termEnd.Load())
}

// renew starts a term, and returns how much is left of it.
func (c *cluster) renew(began time.Time) time.Duration {
	end := began.Add(leaseTerm)
	c.termEnd.Store(&end)
	return time.Until(end)
}

func joinCluster(ctx context.Context, p *postgres, bus *bus) (*cluster, error) {
	settings := p.pool.Config().ConnConfig
	c := &cluster{p: p, process: settings.RuntimeParams["application_name"], id: rand.Text(), held: map[*lease]bool{}, stuck: map[string]bool{}}
	c.notices = newNotices(p, bus, c.process)
	// Its own connections, which a busy pool cannot hold up.
	pulses, listener := &spare{settings: settings}, &spare{settings: settings, first: "LISTEN " + noticeChannel}
	conn, err := pulses.get(ctx)
	if err == nil {
		err = c.register(ctx, conn)
	}
	if err == nil {
		_, err = listener.get(ctx)
	}
	if err == nil {
		err = c.reap(ctx, conn)
	}
	if err != nil {
		pulses.drop()
		listener.drop()
		return nil, err
	}
	c.renew(time.Now())
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.running.Go(func() { c.keepAlive(ctx, pulses) })
	c.running.Go(func() { c.notices.receive(ctx, listener) })
	c.running.Go(func() { c.notices.transmit(ctx) })
	return c, nil
}

// A spare is a connection outside the pool, made again when it has failed.
type spare struct {
	settings *pgx.ConnConfig
	first    string // run on each new connection
	conn     *pgx.Conn
}

func (s *spare) get(ctx context.Context) (_ *pgx.Conn, err error) {
	if s.conn != nil {
		return s.conn, nil
	}
	if s.conn, err = pgx.ConnectConfig(ctx, s.settings); err == nil && s.first != "" {
		if _, err = s.conn.Exec(ctx, s.first); err != nil {
			s.drop()
		}
	}
	return s.conn, err
}

func (s *spare) drop() {
	if s.conn != nil {
		_ = s.conn.PgConn().Conn().Close()
		s.conn = nil
	}
}

func (c *cluster) self() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.id
}

func (*cluster) living(r Reader) ([]string, error) {
	return All(r, Column[string], `SELECT id FROM gateways`)
}

func (c *cluster) broadcast(topic string, notice any) { c.notices.queue(topic, notice) }

// register enters this gateway under its current id, in place of any earlier one.
func (c *cluster) register(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `WITH earlier AS (DELETE FROM gateways WHERE process = $2 AND id <> $1)
		INSERT INTO gateways (id, process, expires_at) VALUES ($1, $2, now() + $3) ON CONFLICT DO NOTHING`, c.self(), c.process, leaseTerm)
	return err
}

func (c *cluster) keepAlive(ctx context.Context, pulses *spare) {
	defer pulses.drop()
	var lapsed atomic.Bool
	lapse := func() {
		lapsed.Store(true)
		c.forfeit()
	}
	// Cut off from the database, it must stop before others take its work.
	term := time.AfterFunc(leaseTerm, lapse)
	defer term.Stop()
	beat := func() error {
		began := time.Now()
		ctx, cancel := context.WithTimeout(ctx, leaseTerm)
		defer cancel()
		conn, err := pulses.get(ctx)
		if err != nil {
			return err
		}
		renewed, err := conn.Exec(ctx, `UPDATE gateways SET expires_at = now() + $2 WHERE id = $1`, c.self(), leaseTerm)
		if err != nil {
			return err
		}
		if renewed.RowsAffected() == 0 {
			if !lapsed.Swap(false) {
				c.forfeit()
			}
			slog.Warn("this gateway was taken for dead, and joins again")
			if err := c.register(ctx, conn); err != nil {
				return err
			}
			c.p.inDoubt.Store(true)
		}
		term.Reset(c.renew(began))
		return c.reap(ctx, conn)
	}
	for healthy := true; clock.Sleep(ctx, pulse); {
		err := beat()
		if err != nil && ctx.Err() == nil {
			if healthy {
				slog.Error("PostgreSQL does not answer", "error", err)
			}
			pulses.drop()
			c.p.pool.Reset()
		}
		healthy = err == nil
	}
}

// forfeit ends all work under this gateway's leases.
func (c *cluster) forfeit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.id = rand.Text()
	for l := range c.held {
		l.lose(ErrLeaseLost)
	}
	clear(c.stuck)
}

// reap removes gateways that have died or stalled, and tells everyone if work has come free.
func (c *cluster) reap(ctx context.Context, conn *pgx.Conn) error {
	// Just after PostgreSQL has started, the others have not had time to come back.
	// A stalled gateway's connections are ended first, since they may hold locks.
	var dead []string
	if err := conn.QueryRow(ctx, `WITH dead AS (
			SELECT id, process FROM gateways WHERE process <> $1 AND now() > pg_postmaster_start_time() + $2
				AND (expires_at < now() OR process NOT IN (SELECT application_name FROM pg_stat_activity WHERE application_name LIKE 'claw %')))
		SELECT ARRAY(SELECT id FROM dead) WHERE (SELECT COUNT(pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE usename = current_user AND application_name IN (SELECT process FROM dead)) >= 0`, c.process, leaseTerm).Scan(&dead); err != nil {
		return err
	}
	c.mu.Lock()
	for l := range c.held {
		delete(c.stuck, l.name)
	}
	id, stuck := c.id, slices.Collect(maps.Keys(c.stuck))
	c.mu.Unlock()
	if len(dead)+len(stuck) > 0 {
		if _, err := conn.Exec(ctx, `WITH freed AS (DELETE FROM leases WHERE gateway = $2 AND name = ANY($3)) DELETE FROM gateways WHERE id = ANY($1)`, dead, id, stuck); err != nil {
			return err
		}
		c.mu.Lock()
		for _, name := range stuck {
			delete(c.stuck, name)
		}
		c.mu.Unlock()
		c.p.inDoubt.Store(true)
	}
	if c.p.inDoubt.Swap(false) {
		c.notices.bus.deliver(gapTopic, nil)
		c.broadcast(gapTopic, nil)
	}
	return nil
}

// lightly runs a statement whose commit need not wait for the disk: a lease that a crash undoes is fenced like a lost one.
func (p *postgres) lightly(query string, args ...any) (changed int64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), statementLimit)
	defer cancel()
	p.trips.Add(1)
	batch := new(pgx.Batch)
	batch.Queue(`SELECT set_config('synchronous_commit', 'off', true)`)
	batch.Queue(query, args...).Exec(func(tag pgconn.CommandTag) error {
		changed = tag.RowsAffected()
		return nil
	})
	err = p.pool.SendBatch(ctx, batch).Close()
	return changed, classify(err)
}

func (c *cluster) claim(ctx context.Context, name string) (context.Context, func(), error) {
	if err := context.Cause(ctx); err != nil {
		return nil, nil, err
	}
	l := &lease{name: name, termEnd: &c.termEnd}
	ctx, l.lose = context.WithCancelCause(context.WithValue(ctx, leaseKey{}, l))
	c.mu.Lock()
	l.gateway, c.held[l] = c.id, true
	c.mu.Unlock()
	forget := func(err error) {
		l.lose(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.held, l)
		if err != nil {
			c.stuck[name] = true
		}
	}
	taken, err := c.p.lightly(`INSERT INTO leases (name, gateway) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET gateway = $2 WHERE leases.gateway = $2`, name, l.gateway)
	if sqlState(err) == noSuchKey {
		err = nil // this gateway's row is gone; when it has joined again, everyone looks for work
	}
	if err != nil || taken == 0 {
		forget(err)
		return nil, nil, cmp.Or(err, ErrClaimed)
	}
	return ctx, func() {
		_, err := c.p.lightly(`DELETE FROM leases WHERE name = $1 AND gateway = $2`, name, l.gateway)
		forget(err)
	}, nil
}

// leave hands this gateway's work to the others at once.
func (c *cluster) leave() {
	c.stop()
	c.running.Wait()
	// If this fails, the others soon see that its connections are gone.
	if _, err := c.p.lightly(`DELETE FROM gateways WHERE process = $1`, c.process); err == nil {
		c.notices.queue(gapTopic, nil)
		_ = c.notices.flush()
	}
}
