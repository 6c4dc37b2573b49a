package model

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // registers its decoder
	"image/jpeg"
	_ "image/png" // likewise

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // likewise
)

const (
	// maxPixels is above a phone's 50-megapixel photo. Decoding takes up to 8 bytes for each.
	maxPixels = 52_000_000
	// An image within these goes as it is. They are well below every API's limits, as it is sent with each request.
	keepSide  = 2000
	keepBytes = 1 << 20
	// shrunkSide is what the APIs would scale an image down to anyway.
	shrunkSide = 1568
)

// NewImage makes a JPEG, PNG, GIF or WebP file fit for every API: a large one
// is scaled down, and the result is a JPEG or PNG. Its error is one line for the sender.
func NewImage(data []byte) (Image, error) {
	size, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || size.Width < 1 || size.Height < 1 {
		return Image{}, errors.New("the file is not a JPEG, PNG, GIF or WebP image")
	}
	if int64(size.Width)*int64(size.Height) > maxPixels {
		return Image{}, fmt.Errorf("the image has %d × %d pixels, and the limit is %d million", size.Width, size.Height, maxPixels/1_000_000)
	}
	// Even one that goes as it is must decode: a server would refuse every request that holds it.
	picture, _, err := image.Decode(bytes.NewReader(data))
	if err != nil || picture.Bounds().Empty() {
		return Image{}, errors.New("the image is damaged, or of a kind that cannot be read")
	}
	turn := orientation(data)
	small := len(data) <= keepBytes && max(size.Width, size.Height) <= keepSide
	if small && turn == 1 && (format == "jpeg" || format == "png") {
		return Image{MIME: "image/" + format, Data: data}, nil
	}
	var out bytes.Buffer
	if err := jpeg.Encode(&out, upright(shrink(picture), turn), &jpeg.Options{Quality: 85}); err != nil {
		return Image{}, fmt.Errorf("the image cannot be converted: %w", err)
	}
	return Image{MIME: "image/jpeg", Data: out.Bytes()}, nil
}

// shrink scales a picture to fit shrunkSide, on white as JPEG has no transparency.
func shrink(picture image.Image) *image.RGBA {
	size := picture.Bounds().Size()
	if long := max(size.X, size.Y); long > shrunkSide {
		size = image.Pt(max(size.X*shrunkSide/long, 1), max(size.Y*shrunkSide/long, 1))
	}
	// Sampling at twice the size and then averaging keeps small print legible,
	// at a fraction of the time and memory of a proper kernel.
	if picture.Bounds().Dx() > 2*size.X {
		picture = scale(picture, size.Mul(2))
	}
	return scale(picture, size)
}

func scale(picture image.Image, size image.Point) *image.RGBA {
	scaled := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(scaled, scaled.Rect, image.White, image.Point{}, draw.Src)
	draw.ApproxBiLinear.Scale(scaled, scaled.Rect, picture, picture.Bounds(), draw.Over, nil)
	return scaled
}

// orientation reads how a camera was held from a JPEG's Exif data: 1 is upright, and 2 to 8 are not.
func orientation(data []byte) int {
	_, exif, found := bytes.Cut(data[:min(len(data), 1024)], []byte("Exif\x00\x00"))
	if !found {
		return 1
	}
	// The entry for the tag, in either byte order, is among the first; its value follows.
	for _, entry := range [...]string{"\x01\x12\x00\x03\x00\x00\x00\x01\x00", "\x12\x01\x03\x00\x01\x00\x00\x00"} {
		if _, value, _ := bytes.Cut(exif, []byte(entry)); len(value) > 0 && 1 <= value[0] && value[0] <= 8 {
			return int(value[0])
		}
	}
	return 1
}

// upright undoes an Exif orientation, which encoding the picture anew would lose.
func upright(picture *image.RGBA, turn int) *image.RGBA {
	if turn == 1 {
		return picture
	}
	w, h := picture.Rect.Dx(), picture.Rect.Dy()
	turned := image.NewRGBA(picture.Rect)
	if turn >= 5 {
		turned = image.NewRGBA(image.Rect(0, 0, h, w))
	}
	for y := range h {
		for x := range w {
			to := [...]image.Point{2: {w - 1 - x, y}, {w - 1 - x, h - 1 - y}, {x, h - 1 - y}, {y, x}, {h - 1 - y, x}, {h - 1 - y, w - 1 - x}, {y, w - 1 - x}}[turn]
			turned.SetRGBA(to.X, to.Y, picture.RGBAAt(x, y))
		}
	}
	return turned
}
