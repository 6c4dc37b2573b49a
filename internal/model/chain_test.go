package model

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A rig is a chain whose providers fail as told.
type rig struct {
	*Chain
	t      *testing.T
	faults map[string]error
}

func withChain(t *testing.T, names string, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		var order []*Provider
		for name := range strings.FieldsSeq(names) {
			order = append(order, &Provider{Name: name})
		}
		test(rig{NewChain(order, &Provider{Name: "x"}), t, map[string]error{}})
	})
}

// expect runs the chain, and checks who was asked.
func (r rig) expect(preferred, want string) error {
	r.t.Helper()
	first, asked := r.First(preferred), ""
	err := r.Do(r.t.Context(), preferred, func(p *Provider) error {
		asked += p.Name
		return r.faults[p.Name]
	})
	if asked != want || want != "" && first.Name != want[:1] {
		r.t.Fatalf("asked %q, want %q; First was %s; %v", asked, want, first.Name, err)
	}
	return err
}

func TestAProviderInCooldownGetsNoRequestUntilItEnds(t *testing.T) {
	withChain(t, "a b", func(r rig) {
		r.faults["a"] = &Error{Class: RateLimit}
		_ = r.expect("", "ab")
		delete(r.faults, "a")
		time.Sleep(59 * time.Second)
		_ = r.expect("a", "b")
		time.Sleep(time.Second)
		_ = r.expect("", "a")
	})
}

func TestALongRetryAfterMovesOnAtOnceAndBecomesTheCooldown(t *testing.T) {
	withChain(t, "a b", func(r rig) {
		r.faults["a"] = &Error{Class: RateLimit, Message: "slow down", RetryAfter: 30 * time.Minute}
		start := time.Now()
		_ = r.expect("", "ab")
		if class, until := r.Get("a").Health(); class != RateLimit || until.Sub(start) != 30*time.Minute || time.Since(start) != 0 {
			r.t.Errorf("%s until %s", class, until)
		}
		r.faults["b"] = &Error{Class: Auth, Message: "bad key", Hint: "fix it"}
		if err := r.expect("", "b"); err.Error() != "a: slow down, next try in 30m0s; b: bad key (fix it)" || ClassOf(err) != RateLimit {
			r.t.Error(err)
		}
		r.Reset()
		_ = r.expect("", "ab")
	})
}

func TestTheOnlyProviderIsRetriedBrieflyAndNeverLockedOut(t *testing.T) {
	withChain(t, "a", func(r rig) {
		r.faults["a"] = &Error{Class: Overloaded}
		start := time.Now()
		if _ = r.expect("", "aaa"); time.Since(start) > 2*time.Second {
			r.t.Errorf("took %s", time.Since(start))
		}
		r.faults["a"] = &Error{Class: Timeout}
		_ = r.expect("", "a")
		r.faults["a"], start = &Error{Class: RateLimit, RetryAfter: 3 * time.Second}, time.Now()
		if _ = r.expect("", "aaa"); time.Since(start) < 6*time.Second {
			r.t.Errorf("took only %s", time.Since(start))
		}
		delete(r.faults, "a")
		_ = r.expect("", "a")
		if class, _ := r.Get("a").Health(); class != "" {
			r.t.Errorf("still %s", class)
		}
	})
}

func TestARefusedKeyIsNotHammered(t *testing.T) {
	withChain(t, "a", func(r rig) {
		r.faults["a"] = &Error{Class: Auth, Message: "bad key"}
		for range maxStrikes {
			_ = r.expect("", "a")
		}
		if err := r.expect("", ""); err.Error() != "a: bad key, next try in 30s" {
			r.t.Error(err)
		}
		time.Sleep(strikeHold)
		_ = r.expect("", "a")
	})
}

func TestWhenAllAreCoolingTheOneThatEndsFirstIsAsked(t *testing.T) {
	withChain(t, "a b", func(r rig) {
		r.faults["a"], r.faults["b"] = &Error{Class: Billing}, &Error{Class: Timeout}
		_ = r.expect("", "ab")
		delete(r.faults, "a")
		if err := r.expect("", "ba"); err != nil {
			r.t.Error(err)
		}
	})
}

func TestOnlyFaultsOfTheProviderFailOverOrCoolIt(t *testing.T) {
	withChain(t, "a b", func(r rig) {
		for _, fault := range []error{&Error{Class: Overflow}, &Error{Class: BadReasoning}, context.Canceled, errors.New("over the cap")} {
			if r.faults["a"] = fault; !errors.Is(r.expect("", "a"), fault) {
				r.t.Errorf("%v was lost", fault)
			}
		}
		r.faults["a"], r.faults["x"] = &Error{Class: BadRequest}, &Error{Class: BadRequest}
		_ = r.expect("gone", "ab")
		_ = r.expect("x", "xab")
	})
}

func TestASlowSuccessDoesNotLiftANewerCooldown(t *testing.T) {
	withChain(t, "a b", func(r rig) {
		_ = r.Do(r.t.Context(), "", func(*Provider) error {
			r.faults["a"] = &Error{Class: RateLimit, RetryAfter: time.Hour}
			return r.expect("", "ab")
		})
		_ = r.expect("", "b")
	})
}

func TestAnEmptyChainSaysSoUntilItIsReplaced(t *testing.T) {
	var chain Chain
	succeed := func(*Provider) error { return nil }
	if err := chain.Do(t.Context(), "", succeed); !errors.Is(err, ErrNoModel) || chain.First("") != nil {
		t.Fatal(err)
	}
	chain.Replace(NewChain([]*Provider{{Name: "a"}}))
	if err := chain.Do(t.Context(), "", succeed); err != nil {
		t.Error(err)
	}
}
