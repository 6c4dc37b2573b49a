package a2a

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"golang.org/x/time/rate"

	"claw/internal/chat"
)

// Limits on what one peer may send.
const (
	maxBody     = chat.MaxFile*4/3 + 4<<20 // files travel in base64
	maxRequests = 256                      // at once
	maxHeld     = 64 << 20                 // of its tasks, in memory for requests that are open
	dailyBytes  = 512 << 20
	requestCost = 1 << 10 // what a request counts as, beyond its bytes
)

var errFlood = fmt.Errorf("a peer may send %d MB a day", dailyBytes>>20)

// A quota bounds the memory and the disk that one peer can take up.
type quota struct {
	requests atomic.Int32
	held     atomic.Int64
	bytes    *rate.Limiter
}

func (f *Feature) quotaOf(p peer) *quota {
	kept, _ := f.quotas.LoadOrStore(p.ID, &quota{bytes: rate.NewLimiter(dailyBytes/(24*60*60.0), dailyBytes)})
	return kept.(*quota)
}

// hold counts a task as in memory until a request is over. The one that passes the limit is still served, so none is too large.
func (q *quota) hold(request context.Context, t *task) error {
	size := int64(t.size())
	if before := q.held.Add(size) - size; before > maxHeld {
		q.held.Add(-size)
		return wire.NewError(wire.ErrServerError, fmt.Sprintf("%d MB of your tasks are being sent to you already", maxHeld>>20))
	}
	context.AfterFunc(request, func() { q.held.Add(-size) })
	return nil
}

// A chargedBody is of unknown length, and so is charged as it is read.
type chargedBody struct {
	io.ReadCloser
	quota *quota
}

func (b chargedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.quota.bytes.AllowN(time.Now(), n) {
		return 0, errFlood
	}
	return n, err
}
