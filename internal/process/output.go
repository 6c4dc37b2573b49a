package process

import (
	"fmt"
	"sync"

	"claw/internal/text"
)

// Output collects what a child writes. Past its limit it keeps the start and the end. It can be read meanwhile.
type Output struct {
	Limit int // in bytes

	mu         sync.Mutex
	head, tail []byte
	total      int64
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total += int64(len(p))
	fits := min(len(p), o.Limit/2-len(o.head))
	o.head = append(o.head, p[:fits]...)
	o.tail = append(o.tail, p[fits:]...)
	if len(o.tail) > 2*o.Limit {
		o.tail = append(o.tail[:0], o.end()...)
	}
	return len(p), nil
}

// end is as much of the tail as the limit leaves room for.
func (o *Output) end() []byte {
	room := o.Limit - len(o.head)
	return o.tail[max(0, len(o.tail)-room):]
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	end, gap := o.end(), ""
	if lost := o.total - int64(len(o.head)+len(end)); lost > 0 {
		gap = fmt.Sprintf("\n[%d bytes are left out]\n", lost)
	}
	return text.Clean(string(o.head) + gap + string(end))
}
