package p2p

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func TestAPayloadSurvivesCopyingAndNoDamageGoesUnnoticed(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[a-zA-Z0-9/.:-]{1,120}`)
		want := Peer{ID: word.Draw(t, "id"), Addrs: rapid.SliceOfN(word, 0, 8).Draw(t, "addrs")}
		payload := want.Payload()
		is := func(got Peer) bool { return got.ID == want.ID && slices.Equal(got.Addrs, want.Addrs) }
		if strings.Trim(payload, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
			t.Fatalf("%q is not one plain word", payload)
		}
		at := rapid.IntRange(0, len(payload)-1).Draw(t, "at")
		if got, err := ParsePayload(" `" + strings.ToUpper(payload[:at]) + "\r\n" + payload[at:] + "`."); !is(got) {
			t.Fatalf("got %v, %v", got, err)
		}
		for _, damaged := range []string{payload[:at], payload[:at] + payload[at+1:], payload[:at] + rapid.StringMatching(`[a-z2-7]`).Draw(t, "typo") + payload[at+1:]} {
			if got, err := ParsePayload(damaged); err == nil && !is(got) {
				t.Fatalf("%q was read as %v", damaged, got)
			}
		}
	})
	if _, err := ParsePayload(Peer{ID: strings.Repeat("x", 1<<20)}.Payload()); err == nil {
		t.Error("a payload that unpacks to a megabyte was taken")
	}
}

func TestAKeyStaysTheSameAndADamagedOneIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a2a.key")
	first, _ := LoadKey(path)
	if again, err := LoadKey(path); err != nil || len(first) == 0 || !bytes.Equal(first, again) {
		t.Fatalf("%x became %x: %v", first, again, err)
	}
	if err := os.WriteFile(path, []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadKey(path); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Fatal(err)
	}
}

func FuzzAPayloadThatIsTakenNamesAPeerAndCanBePassedOn(f *testing.F) {
	whole := Peer{ID: "12D3KooW", Addrs: []string{"/ip4/127.0.0.1/tcp/1", "/ip4/127.0.0.1/udp/1/quic-v1"}}.Payload()
	for _, seed := range []string{whole, whole[:30] + "\r\n" + strings.ToUpper(whole[30:]), whole + whole[len(payloadPrefix):], payloadPrefix, "a b\u00a0c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		for _, payload := range []string{typed, Peer{ID: typed}.Payload()} { // the second gets past the checksum
			peer, err := ParsePayload(payload)
			if err != nil {
				continue
			}
			if again, err := ParsePayload(peer.Payload()); peer.ID == "" || again.ID != peer.ID || !slices.Equal(again.Addrs, peer.Addrs) {
				t.Fatalf("%q became %q, %v", peer, again, err)
			}
		}
	})
}
