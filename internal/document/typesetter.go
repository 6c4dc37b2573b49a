package document

import (
	"math"
	"strings"

	"github.com/ledongthuc/pdf"
)

const (
	maxFormDepth = 8
	maxSaved     = 256 // graphics states

	// Distances between two pieces of text, in sizes of the font.
	lineGap = 0.6
	wordGap = 0.15
)

// A matrix takes a point from one system of coordinates to another.
type matrix [6]float64

func translation(x, y float64) matrix { return matrix{1, 0, 0, 1, x, y} }

// then is m followed by n.
func (m matrix) then(n matrix) matrix {
	return matrix{
		m[0]*n[0] + m[1]*n[2], m[0]*n[1] + m[1]*n[3],
		m[2]*n[0] + m[3]*n[2], m[2]*n[1] + m[3]*n[3],
		m[4]*n[0] + m[5]*n[2] + n[4], m[4]*n[1] + m[5]*n[3] + n[5],
	}
}

// graphics is the state that a page saves and restores.
type graphics struct {
	toPage                 matrix
	font                   *font
	size, leading, spacing float64
	stretch                float64 // of the glyphs' widths
}

// A typesetter follows a page's text operators. A PDF often has no spaces or line ends, only
// positions, so it compares where each piece begins with where the last one ended.
type typesetter struct {
	*reading
	out   strings.Builder
	row   row // the line that is not yet in out
	shown int // glyphs

	graphics
	saved      []graphics
	line       matrix  // at the start of the line
	advance    float64 // along the line
	endX, endY float64 // of the last piece, on the page
}

// text ends the page.
func (t *typesetter) text() string {
	t.endRow()
	return strings.NewReplacer("ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl").Replace(t.out.String())
}

// read follows the content of a page, or of a form at some depth within it.
func (t *typesetter) read(stream, resources pdf.Value, depth int) error {
	content, damage := t.content(stream)
	fonts, blank := map[string]*font{}, map[string]bool{} // by name
	for operator, operands := range operations(content) {
		var first, last operand
		if len(operands) > 0 {
			first, last = operands[0], operands[len(operands)-1]
		}
		switch name := first.text; operator {
		case "Tf":
			if fonts[name] == nil {
				fonts[name] = t.loadFont(resources.Key("Font").Key(name))
			}
			t.font, t.size = fonts[name], last.number
		case "Do":
			if !blank[name] && depth < maxFormDepth { // a chart may draw one mark a million times
				before := t.shown
				if err := t.draw(resources.Key("XObject").Key(name), resources, depth+1); err != nil {
					damage = err
				}
				blank[name] = t.shown == before
			}
		default:
			t.follow(operator, operands, first, last)
		}
	}
	return damage
}

func (t *typesetter) draw(object, outer pdf.Value, depth int) error {
	key, before := object.String(), t.shown
	t.spend(objectCost + len(key))
	if object.Key("Subtype").Name() != "Form" || t.textless[key] {
		return nil
	}
	resources := object.Key("Resources")
	if resources.IsNull() {
		resources = outer
	}
	defer func(saved graphics) { t.graphics = saved }(t.graphics)
	var placed matrix
	if own := object.Key("Matrix"); own.Len() == len(placed) {
		for i := range placed {
			placed[i] = own.Index(i).Float64()
		}
		t.toPage = placed.then(t.toPage)
	}
	damage := t.read(object, resources, depth)
	t.textless[key] = damage == nil && t.shown == before
	return damage
}

func (t *typesetter) follow(operator string, operands []operand, first, last operand) {
	switch operator {
	case "q":
		if len(t.saved) < maxSaved {
			t.saved = append(t.saved, t.graphics)
		}
	case "Q":
		if n := len(t.saved); n > 0 {
			t.graphics, t.saved = t.saved[n-1], t.saved[:n-1]
		}
	case "cm":
		t.toPage = matrixOf(operands).then(t.toPage)
	case "BT", "Tm":
		t.line, t.advance = matrixOf(operands), 0
	case "TD":
		t.leading = -last.number
		t.move(first.number, last.number)
	case "Td":
		t.move(first.number, last.number)
	case "TL":
		t.leading = last.number
	case "Tz":
		t.stretch = last.number / 100
	case "Tc":
		t.spacing = last.number
	case "T*", "'", `"`:
		t.move(0, -t.leading)
		t.show(last.text)
	case "Tj", "TJ":
		for _, piece := range operands {
			t.advance -= piece.number / 1000 * t.size * t.stretch
			t.show(piece.text)
		}
	}
}

// matrixOf changes nothing unless it is given six numbers.
func matrixOf(operands []operand) matrix {
	m := translation(0, 0)
	if len(operands) == len(m) {
		for i := range m {
			m[i] = operands[i].number
		}
	}
	return m
}

func (t *typesetter) move(x, y float64) { t.line, t.advance = translation(x, y).then(t.line), 0 }

// pen takes the place and the direction of writing to the page.
func (t *typesetter) pen() matrix { return translation(t.advance, 0).then(t.line).then(t.toPage) }

func (t *typesetter) show(raw string) {
	if t.font == nil || len(raw) < t.font.codeBytes {
		return
	}
	pen, start := t.pen(), t.advance
	apart := t.separate(pen)
	scale := math.Hypot(pen[0], pen[1])
	if mirrored := pen[0] < 0 && pen[3] > 0; mirrored { // as text recognition lays Arabic and Hebrew over a scan
		scale = -scale
	}
	origin := (pen[4]*pen[0] + pen[5]*pen[1]) / scale
	place := func() float64 { return origin + (t.advance-start)*scale }
	for ; len(raw) >= t.font.codeBytes; raw = raw[t.font.codeBytes:] {
		letters, width := t.font.glyph(raw[:t.font.codeBytes])
		g, from := newGlyph(letters), place()
		t.advance += (width*t.size + t.spacing) * t.stretch
		g.left, g.right, g.size = min(from, place()), max(from, place()), math.Abs(t.size*scale)
		g.afterGap, apart = apart, false
		t.add(g)
	}
	pen = t.pen()
	t.endX, t.endY = pen[4], pen[5]
}

func (t *typesetter) add(g glyph) {
	t.spend(len(g.letters))
	if len(t.row) == maxRow {
		t.endRow()
	}
	t.row = append(t.row, g)
	t.shown++
}

// separate ends the line if a piece begins off it, and else reports whether the piece begins apart from the last one.
func (t *typesetter) separate(pen matrix) (apart bool) {
	dx, dy := pen[4]-t.endX, pen[5]-t.endY
	unit := math.Abs(t.size) * (pen[0]*pen[0] + pen[1]*pen[1])
	along, across := (dx*pen[0]+dy*pen[1])/unit, (dy*pen[0]-dx*pen[1])/unit
	if math.Abs(across) > lineGap {
		t.endRow()
		t.out.WriteByte('\n')
		return false
	}
	return along > wordGap || along < -1
}

func (t *typesetter) endRow() {
	t.row.writeTo(&t.out)
	t.row = t.row[:0]
}
