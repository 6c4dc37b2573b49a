package model

import (
	"math"
	"math/bits"

	"claw/internal/chat"
)

// A Price is the cost of a million tokens of each kind.
type Price struct{ In, Out, CacheRead, CacheWrite chat.Money }

// maxCost is past any cap, and leaves room to add costs up.
const maxCost = math.MaxInt64 >> 10

// Cost is what a usage comes to, rounded up.
func (p Price) Cost(u chat.Usage) chat.Money {
	const million = 1_000_000
	var high, low uint64 = 0, million - 1
	add := func(tokens int, price chat.Money) {
		h, l := bits.Mul64(uint64(max(tokens, 0)), uint64(max(price, 0)))
		var carry uint64
		low, carry = bits.Add64(low, l, 0)
		high += h + carry
	}
	add(u.Input, p.In)
	add(u.Output, p.Out)
	add(u.CacheRead, p.CacheRead)
	add(u.CacheWrite, p.CacheWrite)
	if high >= million {
		return maxCost
	}
	cost, _ := bits.Div64(high, low, million)
	return chat.Money(min(cost, maxCost))
}
