package clock

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToItsBound(t *testing.T) {
	const quarter = time.Second / 4
	for failures, want := range map[int]time.Duration{-1: quarter, 0: quarter, 1: quarter, 2: 2 * quarter, 8: 32 * time.Second, 9: time.Minute, math.MaxInt: time.Minute} {
		if got := Backoff(failures, time.Minute); got != want {
			t.Errorf("after %d failures: %s, want %s", failures, got, want)
		}
	}
}

func TestASleepEndsAtItsTimeARingOrTheEndOfItsContext(t *testing.T) {
	const never = 1000 * time.Hour
	for name, sleep := range map[string]func(Bell, context.Context, time.Duration) bool{
		"for":   Bell.Sleep,
		"until": func(b Bell, ctx context.Context, d time.Duration) bool { return b.SleepUntil(ctx, time.Now().Add(d)) },
	} {
		for _, c := range []struct{ sleep, ring, cancel time.Duration }{
			{90 * time.Second, never, never}, {time.Hour, time.Second, never}, {time.Hour, never, time.Second}, {0, never, never},
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.cancel)
				defer cancel()
				bell, began := NewBell(), time.Now()
				time.AfterFunc(c.ring, bell.Ring)
				alive := sleep(bell, ctx, c.sleep)
				if took := time.Since(began); took != min(c.sleep, c.ring, c.cancel) || alive != (c.cancel == never) {
					t.Errorf("%s, %v: got %t after %s", name, c, alive, took)
				}
			})
		}
	}
}

func TestRepeatRunsWhenAskedAfterAFailureAndOnceForRingsThatCameMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		bell, began := NewBell(), time.Now()
		var runs []time.Duration
		bell.Repeat(ctx, "test", func(context.Context) (next time.Time, err error) {
			runs = append(runs, time.Since(began))
			switch len(runs) {
			case 1:
				next = began.Add(time.Hour)
			case 2:
				err = errors.New("the disk is full")
			case 3:
				bell.Ring()
				bell.Ring()
			}
			return next, err
		})
		retried := time.Hour + 5*time.Second
		if want := []time.Duration{0, time.Hour, retried, retried}; !slices.Equal(runs, want) {
			t.Errorf("ran at %v, want %v", runs, want)
		}
	})
}
