package model

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/chat"
	"claw/internal/proptest"
)

func TestRepairPairsCallsWithTheirResults(t *testing.T) {
	out := Repair([]*Message{
		{Role: ToolRole, Results: []Result{{CallID: "a", Text: "orphan"}}},
		{Role: User, Text: "go"},
		{Role: Assistant, Calls: []Call{{ID: "a", Name: "x"}, {ID: "b", Name: "y"}, {ID: "c", Name: "z"}}},
		{Role: ToolRole, Results: []Result{{CallID: "c", Text: "third"}}},
		{Role: User, Text: "and hurry"},
		{Role: ToolRole, Results: []Result{{CallID: "a", Text: "first"}, {CallID: "a", Text: "again"}}},
	}, "", true)
	want := []Result{{"a", "first", false, "x"}, {"b", noResult, true, "y"}, {"c", "third", false, "z"}}
	if len(out) != 4 || !slices.Equal(out[2].Results, want) || out[3].Text != "and hurry" {
		t.Errorf("%d messages, results %+v", len(out), out[2].Results)
	}
}

func TestRepairKeepsOnlyTheNewestImages(t *testing.T) {
	var log []*Message
	for range maxImages + 1 {
		log = append(log, &Message{Role: User, Images: []Image{{Data: []byte("x")}}})
	}
	if out := Repair(log, "", true); len(out[0].Images) != 0 || out[0].Text != tooOld || out[1] != log[1] {
		t.Errorf("%+v", out[0])
	}
}

func TestOnlyNewMessagesAreEncodedEvenWhenTheyNeedRepair(t *testing.T) {
	var log []*Message
	encoded := 0
	send := func(key string) int {
		encoded = 0
		for _, m := range Repair(log, "here", false) {
			m.Encoded(key, func(*Message) []byte { encoded++; return nil })
		}
		return encoded
	}
	for range 10 {
		log = append(log,
			&Message{Role: User, Images: []Image{{}}},
			&Message{Role: Assistant, Text: " ", Origin: "there", Reasoning: []byte("1"), Calls: []Call{{ID: "same", Name: "a"}, {ID: "b!", Name: "b"}}},
			&Message{Role: ToolRole, Results: []Result{{CallID: "same"}}})
		if n := send("a"); n != 3 {
			t.Fatalf("encoded %d of %d messages", n, len(log))
		}
	}
	log = append(log, &Message{Role: ToolRole, Results: []Result{{CallID: "b!", Text: "late"}}})
	if changed, other := send("a"), send("b"); changed != 1 || other != 30 {
		t.Errorf("encoded %d after a late result, and %d for another provider", changed, other)
	}
}

func TestCostIsExactRoundsUpAndCannotOverflow(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var prices [4]chat.Money
		var tokens [4]int
		want := big.NewInt(999_999)
		for i := range prices {
			prices[i], tokens[i] = chat.Money(rapid.Int64Range(0, math.MaxInt64).Draw(t, "price")), rapid.IntRange(0, math.MaxInt).Draw(t, "tokens")
			want.Add(want, new(big.Int).Mul(big.NewInt(int64(prices[i])), big.NewInt(int64(tokens[i]))))
		}
		if want.Div(want, big.NewInt(1_000_000)); want.Cmp(big.NewInt(maxCost)) > 0 {
			want.SetInt64(maxCost)
		}
		got := Price{prices[0], prices[1], prices[2], prices[3]}.Cost(chat.Usage{Input: tokens[0], Output: tokens[1], CacheRead: tokens[2], CacheWrite: tokens[3]})
		if int64(got) != want.Int64() {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func asPNG(picture image.Image) []byte {
	var out bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&out, picture)
	return out.Bytes()
}

func TestAnImageAboveFiveMegabytesIsShrunk(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 3200, 480))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	data := asPNG(noise)
	got, err := NewImage(data)
	if err != nil {
		t.Fatal(err)
	}
	size, err := jpeg.DecodeConfig(bytes.NewReader(got.Data))
	if err != nil || len(data) < 5_800_000 || len(got.Data) > 1<<20 || size.Width != 1568 || size.Height != 235 || got.MIME != "image/jpeg" {
		t.Errorf("%d bytes became %d, %+v, %v", len(data), len(got.Data), size, err)
	}
}

func TestASmallImageGoesAsItIsAndABadOneIsRefused(t *testing.T) {
	small := asPNG(image.NewGray(image.Rect(0, 0, 20, 20)))
	if got, err := NewImage(small); err != nil || got.MIME != "image/png" || !bytes.Equal(got.Data, small) {
		t.Error(got.MIME, err)
	}
	vast := slices.Clone(small)
	binary.BigEndian.PutUint64(vast[16:], 50_000<<32|50_000)
	binary.BigEndian.PutUint32(vast[29:], crc32.ChecksumIEEE(vast[12:29]))
	for cause, data := range map[string][]byte{"not a JPEG": []byte("hello"), "damaged": small[:100], "50000 × 50000": vast} {
		if _, err := NewImage(data); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", cause, err)
		}
	}
}

func TestAPhotoTakenSidewaysIsTurnedUpright(t *testing.T) {
	picture := image.NewGray(image.Rect(0, 0, 32, 16))
	for i := range 64 {
		picture.SetGray(i%8, i/8, color.Gray{Y: 255}) // the top left corner
	}
	var plain bytes.Buffer
	_ = jpeg.Encode(&plain, picture, nil)
	for turn, corner := range map[byte]image.Point{2: {30, 1}, 3: {30, 14}, 4: {1, 14}, 5: {1, 1}, 6: {14, 1}, 7: {14, 30}, 8: {1, 30}} {
		exif := "\xff\xe1\x00\x1eExif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(turn) + "\x00\x00"
		got, err := NewImage(slices.Concat(plain.Bytes()[:2], []byte(exif), plain.Bytes()[2:]))
		if err != nil {
			t.Fatal(err)
		}
		turned, _ := jpeg.Decode(bytes.NewReader(got.Data))
		if light, _, _, _ := turned.At(corner.X, corner.Y).RGBA(); light < 0xc000 || (turned.Bounds().Dx() == 16) != (turn >= 5) {
			t.Errorf("orientation %d: %v, %x at %v", turn, turned.Bounds(), light, corner)
		}
	}
}
