package memory

import "math"

// A vector is an embedding at a signed byte a dimension: a quarter of the RAM, and nearly the same order of results.
type vector struct {
	bytes []byte
	scale float32 // brings it to length 1
}

func quantise(embedding []float32) []byte {
	var largest float64
	for _, x := range embedding {
		largest = max(largest, math.Abs(float64(x)))
	}
	bytes := make([]byte, len(embedding))
	for i, x := range embedding {
		bytes[i] = byte(int8(math.Round(float64(x) * 127 / largest)))
	}
	return bytes
}

func newVector(bytes []byte) vector {
	return vector{bytes, float32(1 / math.Sqrt(float64(dot(bytes, bytes))))}
}

func (v vector) cosine(w vector) float32 { return float32(dot(v.bytes, w.bytes)) * v.scale * w.scale }

func dot(a, b []byte) (sum int) {
	times := func(x, y byte) int { return int(int8(x)) * int(int8(y)) }
	for ; len(a) >= 8 && len(b) >= 8; a, b = a[8:], b[8:] { // unrolled, as a hybrid search spends most of its time here
		sum += times(a[0], b[0]) + times(a[1], b[1]) + times(a[2], b[2]) + times(a[3], b[3]) +
			times(a[4], b[4]) + times(a[5], b[5]) + times(a[6], b[6]) + times(a[7], b[7])
	}
	for i := range a {
		sum += times(a[i], b[i])
	}
	return sum
}
