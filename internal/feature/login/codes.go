package login

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Lengths of codes, which are shown in groups. A long code is too long to find another secret for.
const shortLength, longLength, groupLength, pinLength = 8, 16, 4, 4

// newSecret starts with its own end, so that the gateway can tell that without a record of it.
func newSecret(expires time.Time) string {
	return strconv.FormatInt(expires.Unix(), 10) + "-" + rand.Text() + rand.Text()
}

// isLive reports whether a secret is in the minutes before its end. A client can make up a secret, and give it any end.
func isLive(secret string) bool {
	const clockSkew = time.Minute // between gateways
	start, _, _ := strings.Cut(secret, "-")
	expires, err := strconv.ParseInt(start, 10, 64)
	now := time.Now()
	return err == nil && now.Unix() < expires && expires <= now.Add(life+clockSkew).Unix()
}

func newCode(length int) string { return legible(rand.Text()[:length]) }

// longCode is a hash of a secret, and the key of its login.
func longCode(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return legible(base32.StdEncoding.EncodeToString(sum[:])[:longLength])
}

// legible leaves no letter that looks like a digit.
func legible(code string) string { return strings.NewReplacer("I", "8", "O", "9").Replace(code) }

// display puts dashes between a code's groups, and undisplay undoes that for a code as it is typed.
func display(code string) string {
	var groups []string
	for group := range slices.Chunk([]byte(code), groupLength) {
		groups = append(groups, string(group))
	}
	return strings.Join(groups, "-")
}

func undisplay(typed string) string { return strings.ToUpper(strings.ReplaceAll(typed, "-", "")) }

// isCode reports whether a text has the letters and the length of a code.
func isCode(code string) bool {
	return (len(code) == shortLength || len(code) == longLength) && strings.Trim(code, "ABCDEFGHJKLMNPQRSTUVWXYZ23456789") == ""
}
