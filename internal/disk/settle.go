package disk

import (
	"io/fs"
	"time"
)

// tick is the longest that a system's clock for file times stands still.
const tick = 20 * time.Millisecond

// Settle waits out a change that has just been made, since the next one could get the same time.
// Whoever tells a file's versions apart by their times calls it before reading one.
func Settle(info fs.FileInfo) {
	if age := time.Since(info.ModTime()); age >= 0 && age < tick {
		time.Sleep(tick - age)
	}
}
