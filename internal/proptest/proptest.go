// Package proptest runs property tests from a fixed seed, so that they pass or fail with the code alone.
// To try other cases, give -rapid.seed=N, or -rapid.seed=0 for a random one, and -rapid.checks=N.
package proptest

import (
	"flag"
	"os"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var seed = sync.OnceValue(func() error {
	_, chosen := os.LookupEnv("RAPID_SEED")
	flag.Visit(func(f *flag.Flag) { chosen = chosen || f.Name == "rapid.seed" })
	if chosen {
		return nil
	}
	return flag.Set("rapid.seed", "1")
})

// Check is rapid.Check, which by itself takes a new seed on each run.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := seed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property) //nolint:forbidigo // it has its seed
}
