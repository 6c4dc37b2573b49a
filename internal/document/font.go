package document

import (
	"cmp"
	"math"
	"strings"

	"github.com/ledongthuc/pdf"
)

type font struct {
	encoding   pdf.TextEncoding
	codeBytes  int
	widths     map[int]float64 // in thousandths of the font's size
	usualWidth float64
}

// loadFont reads a font once for all pages.
func (r *reading) loadFont(v pdf.Value) *font {
	key := v.String()
	r.spend(objectCost + len(key))
	if known := r.fonts[key]; known != nil {
		return known
	}
	simple := pdf.Font{V: v}
	f := &font{encoding: r.encodingOf(simple), codeBytes: 1, widths: map[int]float64{}, usualWidth: 500}
	r.fonts[key] = f
	first, scale := simple.FirstChar(), cmp.Or(1000*v.Key("FontMatrix").Index(0).Float64(), 1)
	for i, width := range simple.Widths() {
		f.widths[first+i] = width * scale
	}
	if composite := v.Key("DescendantFonts").Index(0); !composite.IsNull() {
		f.codeBytes, f.usualWidth = 2, cmp.Or(composite.Key("DW").Float64(), 1000)
		r.readWidths(f, composite.Key("W"))
	}
	return f
}

// encodingOf does without a table of letters that is cut off within a code, from which the library would never return.
func (r *reading) encodingOf(f pdf.Font) pdf.TextEncoding {
	table, _ := r.content(f.V.Key("ToUnicode")) // the library reports damage itself
	if strings.HasSuffix(strings.TrimRight(table, spaces+"0123456789abcdefABCDEF"), "<") {
		return new(pdf.Font).Encoder()
	}
	return f.Encoder()
}

// readWidths reads runs of two forms: "first [width …]" and "first last width".
func (r *reading) readWidths(f *font, runs pdf.Value) {
	for i := 0; i+1 < runs.Len(); i += 2 {
		first, next := int(runs.Index(i).Int64()), runs.Index(i+1)
		if next.Kind() == pdf.Array {
			r.spend(next.Len())
			for j := range next.Len() {
				f.widths[first+j] = next.Index(j).Float64()
			}
			continue
		}
		i++
		width := runs.Index(i + 1).Float64()
		for code := max(first, 0); code <= min(int(next.Int64()), math.MaxUint16); code++ {
			r.spend(1)
			f.widths[code] = width
		}
	}
}

// width is how far a string takes the pen.
func (f *font) width(raw string, size, spacing float64) (sum float64) {
	for ; len(raw) >= f.codeBytes; raw = raw[f.codeBytes:] {
		code := int(raw[0])
		if f.codeBytes == 2 {
			code = code<<8 | int(raw[1])
		}
		sum += cmp.Or(f.widths[code], f.usualWidth)/1000*size + spacing
	}
	return sum
}
