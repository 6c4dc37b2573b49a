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

// ErrDamaged is the error for a payload that is not whole.
var ErrDamaged = errors.New("the pairing payload is damaged or cut short; copy all of the word that /a2a pair prints on the other side")

// Payload is the peer as one word of letters and digits. It holds no secret and grants nothing.
func (p Peer) Payload() string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, strings.Join(append([]string{p.ID}, p.Addrs...), " ")) // a buffer takes all
	_ = packer.Close()
	return payloadPrefix + strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(packed.Bytes()))
}

// ParsePayload reads a Payload, in any letter case and even if a terminal has broken it into lines.
func ParsePayload(payload string) (Peer, error) {
	word, ok := strings.CutPrefix(strings.ToUpper(strings.Join(strings.Fields(payload), "")), strings.ToUpper(payloadPrefix))
	packed, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(word)
	if !ok || err != nil {
		return Peer{}, ErrDamaged
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return Peer{}, ErrDamaged
	}
	plain, err := io.ReadAll(io.LimitReader(unpacker, maxPayload))
	words := strings.Fields(string(plain))
	if err != nil || len(plain) == maxPayload || len(words) == 0 {
		return Peer{}, ErrDamaged
	}
	return Peer{ID: words[0], Addrs: words[1:]}, nil
}
