package p2p

import (
	"bytes"
	"compress/gzip"
	"encoding/base32"
	"errors"
	"io"
	"strings"
)

// A payload is base32, which no chat's markup alters, of gzip, whose checksum shows damage.
const (
	payloadPrefix = "claw1"
	maxPayload    = 16 << 10
)

func payloadEncoding() *base32.Encoding {
	return base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
}

// ErrNoPayload is the error for a word that does not even begin as a payload does.
var ErrNoPayload = errors.New("a pairing payload begins with " + payloadPrefix)

var errDamaged = errors.New("the pairing payload is damaged or cut short; copy all of the word that /a2a pair prints on the other side")

// Payload is the peer as one word of letters and digits. It holds no secret and grants nothing.
func (p Peer) Payload() string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, strings.Join(append([]string{p.ID}, p.Addrs...), " ")) // a buffer takes all
	_ = packer.Close()
	return payloadPrefix + payloadEncoding().EncodeToString(packed.Bytes())
}

// ParsePayload reads a Payload, in any letter case, broken into lines, or copied with the marks around it.
func ParsePayload(payload string) (Peer, error) {
	word := strings.Trim(strings.Join(strings.Fields(payload), ""), "`.,")
	word, ok := strings.CutPrefix(strings.ToLower(word), payloadPrefix)
	if !ok {
		return Peer{}, ErrNoPayload
	}
	packed, err := payloadEncoding().DecodeString(word)
	if err != nil {
		return Peer{}, errDamaged
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return Peer{}, errDamaged
	}
	plain, err := io.ReadAll(io.LimitReader(unpacker, maxPayload))
	words := strings.Fields(string(plain))
	if err != nil || len(plain) == maxPayload || len(words) == 0 {
		return Peer{}, errDamaged
	}
	return Peer{ID: words[0], Addrs: words[1:]}, nil
}
