package model

import (
	"errors"
	"net/http"
	"time"
)

const (
	maxCooldown = 24 * time.Hour
	// After this many refusals of key or payment in a row, a provider is asked once per strikeHold.
	maxStrikes = 3
	strikeHold = 30 * time.Second
)

// A fault is a provider's last failure. The zero fault is health.
type fault struct {
	err     *Error
	until   time.Time // other providers go first
	held    time.Time // not to be asked, even as the last resort
	strikes int
}

// cooldown is how long other providers go first after an error.
func (e *Error) cooldown() time.Duration {
	switch {
	case e.RetryAfter > 0:
		return min(e.RetryAfter, maxCooldown)
	case e.Class == Auth, e.Class == Billing:
		return 10 * time.Minute
	case e.Class == RateLimit, e.Class == Timeout, e.Status == http.StatusNotFound:
		return time.Minute
	case e.Class == Overloaded, e.Class == Unreachable:
		return 30 * time.Second
	}
	return 0 // the fault of one request, which must not cost others their provider
}

// transient reports whether the same request may well succeed in a moment.
func (e *Error) transient() bool {
	return e.Class == RateLimit || e.Class == Overloaded || e.Class == Unreachable
}

// Health is the class of the failure that p is cooling down from, and when that ends.
// The class is empty for a healthy provider.
func (p *Provider) Health() (class Class, until time.Time) {
	if f := p.lastFault(); f.cooling() {
		return f.err.Class, f.until
	}
	return "", time.Time{}
}

func (f fault) cooling() bool { return f.err != nil && time.Now().Before(f.until) }

func (p *Provider) lastFault() fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fault
}

// try runs an attempt, and notes what it shows of the provider's health.
func (p *Provider) try(attempt func(*Provider) error) error {
	before := p.lastFault().err
	err := attempt(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.fault.err == before { // else the fault is newer than this success
		p.fault = fault{}
	}
	e, ok := errors.AsType[*Error](err)
	if !ok || e.cooldown() == 0 {
		return err
	}
	now := time.Now()
	f := fault{err: e, until: now.Add(e.cooldown())}
	if e.Class == Auth || e.Class == Billing {
		f.strikes = p.fault.strikes + 1
		if f.strikes >= maxStrikes {
			f.held = now.Add(strikeHold)
		}
	}
	if e.RetryAfter > 0 {
		f.held = f.until
	}
	if p.fault.held.Before(now) || p.fault.held.Before(f.held) { // a longer wait that was asked for stands
		p.fault = f
	}
	return err
}
