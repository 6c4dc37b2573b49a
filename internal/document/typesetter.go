package document

import (
	"cmp"
	"math"
	"strings"

	"github.com/ledongthuc/pdf"
)

// A typesetter follows a page's text operators. A PDF often has no spaces or line ends, only
// positions, so it compares where each piece begins with where the last one ended.
type typesetter struct {
	out   strings.Builder
	fonts map[string]*font

	font                   *font
	size, leading, spacing float64
	matrix                 [6]float64 // at the start of the line
	advance                float64    // along the line, in text space
	endX, endY             float64
}

func (t *typesetter) String() string {
	return strings.NewReplacer("ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl").Replace(strings.TrimSpace(t.out.String()))
}

func (t *typesetter) read(content, resources pdf.Value, depth int) {
	if content.IsNull() || depth > 8 {
		return
	}
	named := map[string]*font{}
	pdf.Interpret(content, func(stack *pdf.Stack, operator string) {
		var last [6]pdf.Value // the operands, last first
		for i := 0; stack.Len() > 0; i++ {
			if operand := stack.Pop(); i < len(last) {
				last[i] = operand
			}
		}
		switch operator {
		case "BT":
			t.matrix, t.advance = [6]float64{1, 0, 0, 1, 0, 0}, 0
		case "Tm":
			for i := range t.matrix {
				t.matrix[i], t.advance = last[5-i].Float64(), 0
			}
		case "TD":
			t.leading = -last[0].Float64()
			fallthrough
		case "Td":
			t.move(last[1].Float64(), last[0].Float64())
		case "TL":
			t.leading = last[0].Float64()
		case "Tc":
			t.spacing = last[0].Float64()
		case "Tf":
			name := last[1].Name()
			if named[name] == nil {
				named[name] = t.load(resources.Key("Font").Key(name))
			}
			t.font, t.size = named[name], last[0].Float64()
		case "T*", "'", `"`:
			t.move(0, -t.leading)
			fallthrough
		case "Tj":
			t.show(last[0].RawString())
		case "TJ":
			for i := range last[0].Len() {
				t.advance -= last[0].Index(i).Float64() / 1000 * t.size
				t.show(last[0].Index(i).RawString())
			}
		case "Do":
			if form := resources.Key("XObject").Key(last[0].Name()); form.Key("Subtype").Name() == "Form" {
				if own := form.Key("Resources"); own.IsNull() {
					t.read(form, resources, depth+1)
				} else {
					t.read(form, own, depth+1)
				}
			}
		}
	})
}

func (t *typesetter) move(x, y float64) {
	m := &t.matrix
	m[4], m[5], t.advance = m[4]+x*m[0]+y*m[2], m[5]+x*m[1]+y*m[3], 0
}

func (t *typesetter) position() (x, y float64) {
	return t.matrix[4] + t.advance*t.matrix[0], t.matrix[5] + t.advance*t.matrix[1]
}

func (t *typesetter) show(raw string) {
	if raw == "" || t.font == nil {
		return
	}
	x, y := t.position()
	em, piece := math.Abs(t.size)*math.Hypot(t.matrix[0], t.matrix[1]), t.font.encoding.Decode(raw)
	switch {
	case math.Abs(y-t.endY) > em*0.6:
		t.out.WriteByte('\n')
	case (x-t.endX > em*0.15 || t.endX-x > em) && !strings.HasSuffix(t.out.String(), " ") && !strings.HasPrefix(piece, " "):
		t.out.WriteByte(' ')
	}
	t.out.WriteString(piece)
	for ; len(raw) >= t.font.codeBytes; raw = raw[t.font.codeBytes:] {
		code := int(raw[0])
		if t.font.codeBytes == 2 {
			code = code<<8 | int(raw[1])
		}
		t.advance += cmp.Or(t.font.widths[code], t.font.usualWidth)/1000*t.size + t.spacing
	}
	t.endX, t.endY = t.position()
}

type font struct {
	encoding   pdf.TextEncoding
	codeBytes  int
	widths     map[int]float64 // in thousandths of the font's size
	usualWidth float64
}

// load reads a font once for all pages.
func (t *typesetter) load(v pdf.Value) *font {
	key := v.String()
	if known := t.fonts[key]; known != nil {
		return known
	}
	simple := pdf.Font{V: v}
	f := &font{encoding: simple.Encoder(), codeBytes: 1, widths: map[int]float64{}, usualWidth: 500}
	t.fonts[key] = f
	first, scale := simple.FirstChar(), cmp.Or(1000*v.Key("FontMatrix").Index(0).Float64(), 1)
	for i, width := range simple.Widths() {
		f.widths[first+i] = width * scale
	}
	if composite := v.Key("DescendantFonts").Index(0); !composite.IsNull() {
		f.codeBytes, f.usualWidth = 2, cmp.Or(composite.Key("DW").Float64(), 1000)
		f.readWidths(composite.Key("W"))
	}
	return f
}

// readWidths reads runs of two forms: "first [width …]" and "first last width".
func (f *font) readWidths(runs pdf.Value) {
	for i := 0; i+1 < runs.Len(); i += 2 {
		first, next := int(runs.Index(i).Int64()), runs.Index(i+1)
		for j := range next.Len() {
			f.widths[first+j] = next.Index(j).Float64()
		}
		if next.Kind() != pdf.Array {
			i++
			for code := max(first, 0); code <= min(int(next.Int64()), math.MaxUint16); code++ {
				f.widths[code] = runs.Index(i + 1).Float64()
			}
		}
	}
}
