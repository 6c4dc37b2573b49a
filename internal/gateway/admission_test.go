package gateway

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestPlacesRotateOverChannelsAndThenUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAdmission(1)
		leave, _ := a.enter(t.Context(), "first", "first")
		var order []string
		gone, giveUp := context.WithCancel(t.Context())
		for _, who := range [][2]string{{"tcp", "flood"}, {"tcp", "flood"}, {"tcp", "flood"}, {"tcp", "gone"}, {"tcp", "quiet"}, {"mqtt", "sensor"}, {"mqtt", "sensor"}} {
			ctx := t.Context()
			if who[1] == "gone" {
				ctx = gone
			}
			go func() {
				if leave, err := a.enter(ctx, who[0], who[1]); err == nil {
					order = append(order, who[1])
					leave()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		leave()
		synctest.Wait()
		if want := []string{"flood", "sensor", "quiet", "sensor", "flood", "flood"}; !slices.Equal(order, want) || a.free != 1 {
			t.Fatalf("served %v, want %v; %d places free", order, want, a.free)
		}
	})
}

func TestOneUserCannotTakeEveryPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAdmission(maxTurnsPerUser + 1)
		for range maxTurnsPerUser + 5 {
			go a.enter(t.Context(), "api", "greedy") //nolint:errcheck // those left over end with the test
		}
		synctest.Wait()
		if _, err := a.enter(t.Context(), "api", "modest"); err != nil || a.running["greedy"] != maxTurnsPerUser {
			t.Fatalf("%v; the greedy user has %d", err, a.running["greedy"])
		}
	})
}
