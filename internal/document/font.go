package document

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/ledongthuc/pdf"
)

type font struct {
	letters    map[int]string   // by code
	encoding   pdf.TextEncoding // for the other codes, or nil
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
	f := &font{letters: map[int]string{}, codeBytes: 1, widths: map[int]float64{}, usualWidth: 500}
	r.fonts[key] = f
	table, encoding := v.Key("ToUnicode"), v.Key("Encoding")
	tableAlone := encoding.IsNull() || encoding.Name() == "Identity-H"
	if table.IsNull() || !tableAlone { // else the library would read the table too
		f.encoding = simple.Encoder()
	}
	if table.IsNull() && encoding.IsNull() {
		r.readNames(f, v.Key("FontDescriptor").Key("FontFile"))
	}
	r.readLetters(f, table)
	first, scale := simple.FirstChar(), cmp.Or(1000*v.Key("FontMatrix").Index(0).Float64(), 1)
	for i, width := range simple.Widths() {
		f.widths[first+i] = width * scale
	}
	if composite := v.Key("DescendantFonts").Index(0); !composite.IsNull() {
		f.codeBytes, f.usualWidth = 2, 1000
		if stated := composite.Key("DW"); !stated.IsNull() { // it may be 0, for marks
			f.usualWidth = stated.Float64()
		}
		r.readWidths(f, composite.Key("W"))
	}
	return f
}

// readNames finds ligatures and marks in the head of a font's program, which is all that TeX often says of them.
func (r *reading) readNames(f *font, program pdf.Value) {
	named := map[string]string{
		"ff": "ff", "fi": "fi", "fl": "fl", "ffi": "ffi", "ffl": "ffl",
		"endash": "–", "emdash": "—", "quotedblleft": "“", "quotedblright": "”", "bullet": "•", "minus": "−",
	}
	content, _ := r.content(program)
	head, _, _ := strings.Cut(content, "eexec")
	for operator, operands := range operations(head) {
		if operator == "put" && len(operands) == 2 && named[operands[1].text] != "" {
			f.letters[int(operands[0].number)] = named[operands[1].text]
		}
	}
}

// readLetters reads as much as it can of the table that says which letters a font's codes stand for.
func (r *reading) readLetters(f *font, table pdf.Value) {
	content, _ := r.content(table)
	for operator, operands := range operations(content) {
		for operator == "endbfchar" && len(operands) >= 2 {
			f.letters[codeOf(operands[0].text)] = string(utf16.Decode(unitsOf(operands[1].text)))
			operands = operands[2:]
		}
		for operator == "endbfrange" && len(operands) >= 3 {
			operands = r.readRange(f, codeOf(operands[0].text), codeOf(operands[1].text), operands[2:])
		}
	}
}

// readRange takes the letters of some codes off the operands: an array of all, or the first of a run.
func (r *reading) readRange(f *font, first, last int, operands []operand) (rest []operand) {
	if operands[0].inArray {
		for code := first; len(operands) > 0 && operands[0].inArray; code++ {
			f.letters[code] = string(utf16.Decode(unitsOf(operands[0].text)))
			operands = operands[1:]
		}
		return operands
	}
	units := unitsOf(operands[0].text)
	for code := first; code <= last && len(units) > 0; code++ {
		r.spend(entryCost + len(units))
		f.letters[code] = string(utf16.Decode(units))
		units[len(units)-1]++
	}
	return operands[1:]
}

func codeOf(raw string) int {
	var code uint16
	for i := range len(raw) {
		code = code<<8 | uint16(raw[i])
	}
	return int(code)
}

// unitsOf reads UTF-16, or a single byte.
func unitsOf(raw string) (units []uint16) {
	for pair := range slices.Chunk([]byte(raw), 2) {
		units = append(units, uint16(codeOf(string(pair))))
	}
	return units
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
			r.spend(entryCost)
			f.widths[code] = width
		}
	}
}

// glyph returns the letters that one code stands for, and its width in sizes of the font.
func (f *font) glyph(raw string) (letters string, width float64) {
	code := codeOf(raw)
	letters, known := f.letters[code]
	if !known {
		letters = "\uFFFD"
		if f.encoding != nil {
			letters = f.encoding.Decode(raw)
		}
		f.letters[code] = letters
	}
	if width, known = f.widths[code]; !known {
		width = f.usualWidth
	}
	return letters, width / 1000
}
