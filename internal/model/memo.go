package model

import (
	"bytes"
	"cmp"
	"slices"
)

// A memo is a message in the form of the provider that last asked for it.
type memo struct {
	key     any
	of      *Message
	encoded []byte
}

// Encoded returns encode(m), and calls encode only when key or the repaired
// message differs from last time. So a request encodes only its new messages.
func (m *Message) Encoded(key any, encode func(*Message) []byte) []byte {
	keeper := cmp.Or(m.source, m)
	if kept := keeper.memo.Load(); kept != nil && kept.key == key && kept.of.equal(m) {
		return kept.encoded
	}
	encoded := encode(m)
	keeper.memo.Store(&memo{key, m, encoded})
	return encoded
}

// equal is quick for copies of one message, whose strings share their bytes.
func (m *Message) equal(o *Message) bool {
	if m == o {
		return true
	}
	return m.Role == o.Role && m.Text == o.Text && bytes.Equal(m.Reasoning, o.Reasoning) &&
		slices.Equal(m.Results, o.Results) &&
		slices.EqualFunc(m.Images, o.Images, func(a, b Image) bool { return bytes.Equal(a.Data, b.Data) }) &&
		slices.EqualFunc(m.Calls, o.Calls, func(a, b Call) bool {
			return a.ID == b.ID && a.Name == b.Name && a.Args == b.Args && bytes.Equal(a.Opaque, b.Opaque)
		})
}
