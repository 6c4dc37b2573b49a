package gateway

import (
	"context"
	"slices"
	"sync"
)

// maxTurnsPerUser keeps one user from taking every place.
const maxTurnsPerUser = 128

// admission bounds the turns that run at once. When they must wait, places
// go to channels in rotation, and within a channel to its users in rotation.
type admission struct {
	mu      sync.Mutex
	free    int
	running map[string]int // by user
	waiting []*queue       // by channel
}

// A queue is those waiting under one name: a channel with its users, or a user with their turns.
type queue struct {
	name  string
	users []*queue
	turns []chan struct{}
}

func newAdmission(places int) *admission { return &admission{free: places, running: map[string]int{}} }

func find(queues *[]*queue, name string) *queue {
	i := slices.IndexFunc(*queues, func(q *queue) bool { return q.name == name })
	if i < 0 {
		i, *queues = len(*queues), append(*queues, &queue{name: name})
	}
	return (*queues)[i]
}

func (a *admission) enter(ctx context.Context, channel, user string) (leave func(), err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	leave = func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.free++
		if a.running[user]--; a.running[user] == 0 {
			delete(a.running, user)
		}
		a.admit()
	}
	admitted := make(chan struct{})
	a.mu.Lock()
	q := find(&find(&a.waiting, channel).users, user)
	q.turns = append(q.turns, admitted)
	a.admit()
	a.mu.Unlock()

	select {
	case <-admitted:
		return leave, nil
	case <-ctx.Done():
		a.mu.Lock()
		i := slices.Index(q.turns, admitted)
		if i >= 0 {
			q.turns = slices.Delete(q.turns, i, i+1)
		}
		a.mu.Unlock()
		if i < 0 {
			leave()
		}
		return nil, context.Cause(ctx)
	}
}

// admit fills a free place, if anyone may take it, and sends those served to the back.
func (a *admission) admit() {
	if a.free == 0 {
		return
	}
	for c, channel := range a.waiting {
		channel.users = slices.DeleteFunc(channel.users, func(user *queue) bool { return len(user.turns) == 0 })
		for u, user := range channel.users {
			if a.running[user.name] >= maxTurnsPerUser {
				continue
			}
			a.free--
			a.running[user.name]++
			close(user.turns[0])
			user.turns = user.turns[1:]
			channel.users = append(slices.Delete(channel.users, u, u+1), user)
			a.waiting = append(slices.Delete(a.waiting, c, c+1), channel)
			return
		}
	}
}
