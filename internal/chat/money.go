package chat

import (
	"fmt"
	"math"
)

// Money counts billionths of a US dollar, so that sums are exact.
type Money int64

// Dollar is one US dollar.
const Dollar Money = 1e9

// USD converts an amount in dollars.
func USD(dollars float64) Money { return Money(math.Round(dollars * float64(Dollar))) }

// Dollars is the amount in US dollars.
func (m Money) Dollars() float64 { return float64(m) / float64(Dollar) }

func (m Money) String() string {
	if m > 0 && m < Dollar/100 {
		return fmt.Sprintf("$%.4f", m.Dollars())
	}
	return fmt.Sprintf("$%.2f", m.Dollars())
}

// Usage counts the tokens of model calls. The three kinds of input do not overlap.
type Usage struct {
	Input      int   `json:"input_tokens"`
	CacheRead  int   `json:"cache_read_tokens"`
	CacheWrite int   `json:"cache_write_tokens"`
	Output     int   `json:"output_tokens"` // reasoning included
	Cost       Money `json:"cost,omitempty"`
}

// Prompt is the size of the whole request, cached or not.
func (u Usage) Prompt() int { return u.Input + u.CacheRead + u.CacheWrite }

// Plus is the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.CacheRead + v.CacheRead, u.CacheWrite + v.CacheWrite, u.Output + v.Output, u.Cost + v.Cost}
}
