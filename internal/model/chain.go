package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"claw/internal/clock"
)

const (
	retries    = 2                      // of transient faults, once no healthy provider is left
	firstPause = 250 * time.Millisecond // before the first of them; four times as long before the next
	maxWait    = 10 * time.Second       // the longest Retry-After to sit out
)

// A Chain is the configured providers, and the order in which they answer.
// The zero Chain has none.
type Chain struct{ members atomic.Pointer[members] }

type members struct {
	order, all []*Provider
	find       func(context.Context) *Provider
}

// NewChain returns a chain that tries order. The others answer only when asked for by name.
func NewChain(order []*Provider, others ...*Provider) *Chain {
	c := new(Chain)
	c.members.Store(&members{order: order, all: slices.Concat(order, others)})
	return c
}

// Discover returns a chain that calls find whenever it is needed, until that yields a provider.
func Discover(find func(context.Context) *Provider) *Chain {
	c := new(Chain)
	c.members.Store(&members{find: find})
	return c
}

// Replace gives c the providers of other. Calls under way finish with the old ones.
func (c *Chain) Replace(other *Chain) { c.members.Store(other.members.Load()) }

func (c *Chain) load(ctx context.Context) *members {
	m := c.members.Load()
	if m == nil {
		return &members{}
	}
	if m.find != nil {
		if p := m.find(ctx); p != nil {
			c.members.CompareAndSwap(m, &members{order: []*Provider{p}, all: []*Provider{p}})
			return c.members.Load()
		}
	}
	return m
}

// Providers lists all providers, those of the chain first. The caller must not change the slice.
func (c *Chain) Providers() []*Provider { return c.load(context.Background()).all }

// Get is the provider of that name, or nil.
func (c *Chain) Get(name string) *Provider {
	if name == "" {
		return nil
	}
	return c.load(context.Background()).get(name)
}

func (m *members) get(name string) *Provider {
	if i := slices.IndexFunc(m.all, func(p *Provider) bool { return p.Name == name }); i >= 0 {
		return m.all[i]
	}
	return nil
}

// lineUp is the chain with the preferred provider, if there is one, in front.
func (m *members) lineUp(preferred string) []*Provider {
	first := m.get(preferred)
	if first == nil {
		return m.order
	}
	return append([]*Provider{first}, slices.DeleteFunc(slices.Clone(m.order), func(p *Provider) bool { return p == first })...)
}

// First is the provider that Do would ask first, or nil if there is none.
func (c *Chain) First(preferred string) *Provider {
	line := c.load(context.Background()).lineUp(preferred)
	if len(line) == 0 {
		return nil
	}
	return cmp.Or(next(line, nil), line[0])
}

// Reset ends every cooldown.
func (c *Chain) Reset() {
	for _, p := range c.Providers() {
		p.mu.Lock()
		p.fault = fault{}
		p.mu.Unlock()
	}
}

// Do calls attempt with the preferred provider and then along the chain, until
// one succeeds. Providers in cooldown come last, and a transient fault is retried
// briefly. An Overflow, a BadReasoning and any error that is no *Error end it at once.
func (c *Chain) Do(ctx context.Context, preferred string, attempt func(*Provider) error) error {
	line := c.load(ctx).lineUp(preferred)
	if len(line) == 0 {
		return ErrNoModel
	}
	failed := map[*Provider]*Error{}
	for retried := 0; ; {
		p := next(line, failed)
		again := failed[p] != nil
		if p == nil || (again && retried == retries) {
			return exhausted(line, failed)
		}
		wait := time.Until(p.lastFault().held)
		if again {
			pause := firstPause << (2 * retried)
			wait = max(wait, pause) + rand.N(pause/4)
			retried++
		}
		if !clock.Sleep(ctx, wait) {
			return ctx.Err()
		}
		err := p.try(attempt)
		e, ok := errors.AsType[*Error](err)
		if !ok || e.Class == Overflow || e.Class == BadReasoning {
			return err
		}
		failed[p] = e
	}
}

// next picks whom to ask, or nil: the first healthy provider that has not just failed, else a last resort.
func next(line []*Provider, failed map[*Provider]*Error) *Provider {
	for _, p := range line {
		if failed[p] == nil && !p.lastFault().cooling() {
			return p
		}
	}
	return lastResort(line, failed)
}

// lastResort prefers a provider not asked yet to one that has just failed, and then the one whose cooldown ends first.
func lastResort(line []*Provider, failed map[*Provider]*Error) (best *Provider) {
	var bestUntil time.Time
	for _, p := range line {
		f := p.lastFault()
		hopeless := failed[p] != nil && !failed[p].transient()
		if hopeless || time.Until(f.held) > maxWait {
			continue
		}
		if failed[p] != nil {
			f.until = f.until.Add(maxCooldown)
		}
		if best == nil || f.until.Before(bestUntil) {
			best, bestUntil = p, f.until
		}
	}
	return best
}

// failures is why each provider of a chain gave no answer.
type failures []error

func exhausted(line []*Provider, failed map[*Provider]*Error) error {
	var all failures
	for _, p := range line {
		f := p.lastFault()
		justRecovered := &Error{Class: Overloaded, Message: "was cooling down", Hint: "try again"}
		named := *cmp.Or(failed[p], f.err, justRecovered)
		named.Provider = p.Name
		if wait := time.Until(f.held).Round(time.Second); wait > 0 {
			all = append(all, fmt.Errorf("%w, next try in %s", &named, wait))
		} else {
			all = append(all, &named)
		}
	}
	return all
}

func (f failures) Unwrap() []error { return f }

func (f failures) Error() string {
	causes := make([]string, len(f))
	for i, err := range f {
		causes[i] = err.Error()
	}
	return strings.Join(causes, "; ")
}
