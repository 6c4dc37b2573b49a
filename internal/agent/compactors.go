package agent

import (
	"context"
	"sync"
	"time"

	"claw/internal/clock"
)

// compactors holds the compactor of each conversation while it is in use.
type compactors struct {
	agent   *Agent
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu  sync.Mutex
	all map[string]*compactor
}

func newCompactors(a *Agent) *compactors {
	ks := &compactors{agent: a, all: map[string]*compactor{}}
	ks.ctx, ks.cancel = context.WithCancel(context.Background())
	return ks
}

// use returns a conversation's compactor, which is kept until done is called.
func (ks *compactors) use(conversation string) (k *compactor, done func()) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k = ks.all[conversation]; k == nil {
		k = &compactor{busy: make(chan struct{}, 1)}
		ks.all[conversation] = k
	}
	k.users++
	return k, func() {
		ks.mu.Lock()
		defer ks.mu.Unlock()
		k.users--
		if k.users == 0 && ks.all[conversation] == k {
			delete(ks.all, conversation)
		}
	}
}

func (ks *compactors) failing(conversation string) bool {
	k, done := ks.use(conversation)
	defer done()
	return k.failures.Load() > 0
}

// now compacts for someone who waits. What has to be done without a model is made again in the background.
func (ks *compactors) now(ctx context.Context, c compaction, mark int64) (*Entry, error) {
	k, done := ks.use(c.conversation)
	defer done()
	c.urgent = true
	summary, err := k.do(ctx, ks.agent, c, mark)
	if err == nil && summary.isFallback() {
		ks.start(c, summary.ID)
	} else if err == nil && summary != nil {
		ks.drop(c.conversation) // no retry is needed any more
	}
	return summary, err
}

// start compacts in the background, with a few retries, unless that is under way.
func (ks *compactors) start(c compaction, mark int64) {
	k, done := ks.use(c.conversation)
	defer done()
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k.retrying != nil {
		return
	}
	ctx, cancel := context.WithCancel(ks.ctx)
	k.retrying = cancel
	k.users++ // for the goroutine, which calls done once more
	ks.running.Go(func() {
		defer done()
		defer cancel()
		k.retry(ctx, ks.agent, c, mark)
		ks.mu.Lock()
		defer ks.mu.Unlock()
		k.retrying = nil
	})
}

// retry compacts at once, unless that has just failed, and then at growing intervals until it works.
func (k *compactor) retry(ctx context.Context, a *Agent, c compaction, mark int64) {
	c.urgent = false
	if k.failures.Load() == 0 {
		if _, err := k.do(ctx, a, c, mark); err == nil {
			return
		}
	}
	for _, wait := range []time.Duration{5 * time.Second, time.Minute, 5 * time.Minute, 25 * time.Minute, time.Hour} {
		if !clock.Sleep(ctx, wait) {
			return
		}
		h, err := loadHistory(a.DB.Read(ctx), c.conversation)
		if err != nil {
			continue
		}
		if h.summary != nil && h.summary.ID > mark && !h.summary.Fallback { // a turn has compacted meanwhile
			return
		}
		mark = h.mark
		if _, err := k.do(ctx, a, c, mark); err == nil {
			return
		}
	}
}

// drop ends a conversation's retries, and forgets its failures.
func (ks *compactors) drop(conversation string) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.all[conversation]; k != nil && k.retrying != nil {
		k.retrying()
	}
	delete(ks.all, conversation)
}

func (ks *compactors) close() {
	ks.cancel()
	ks.running.Wait()
}
