package store

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestALeaseLapsesByTheClockBeforeItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(cluster)
		held := context.WithValue(t.Context(), leaseKey{}, &lease{termEnd: &c.termEnd})
		time.Sleep(c.renew(time.Now()))
		if Lapsed(held) {
			t.Fatal("it has lapsed within its term")
		}
		time.Sleep(time.Millisecond)
		if !Lapsed(held) || Lapsed(t.Context()) {
			t.Fatal("past its term, only the work under the lease must stop")
		}
	})
}
