package markup

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"golang.org/x/text/width"
)

const (
	maxGridWidth = 48 // characters of monospaced text that a phone shows on a line
	maxLabel     = 80 // bytes of a header that is repeated for every row
	gutter       = "  "
)

// A table's children are its rows, the header first, and theirs are the cells.
type table struct {
	ast.TextBlock
	rightAligned []bool
}

// tableFinder makes a table of a paragraph's lines from a header and its rule on.
type tableFinder struct{}

func (tableFinder) Transform(paragraph *ast.Paragraph, reader text.Reader, _ parser.Context) {
	source, lines := reader.Source(), paragraph.Lines()
	for i := 1; i < lines.Len(); i++ {
		t := &table{rightAligned: readRule(lines.At(i), source)}
		if t.rightAligned == nil || len(t.rightAligned) != len(cells(lines.At(i-1), source)) {
			continue
		}
		for _, line := range slices.Concat(lines.Sliced(i-1, i), lines.Sliced(i+1, lines.Len())) {
			row := ast.NewTextBlock()
			for _, segment := range cells(line, source) {
				cell := ast.NewTextBlock()
				cell.Lines().Append(segment)
				row.AppendChild(row, cell)
			}
			t.AppendChild(t, row)
		}
		parent := paragraph.Parent()
		parent.InsertAfter(parent, paragraph, t)
		lines.SetSliced(0, i-1)
		if i == 1 {
			parent.RemoveChild(parent, paragraph)
		} else {
			last := lines.At(i - 2)
			lines.Set(i-2, last.TrimRightSpace(source))
		}
		return
	}
}

// readRule reads a line such as "|---|--:|". It returns nil for any other.
func readRule(line text.Segment, source []byte) (rightAligned []bool) {
	if content := line.Value(source); len(bytes.Trim(content, "|-: \t\n")) > 0 || !bytes.ContainsRune(content, '|') {
		return nil
	}
	for _, cell := range cells(line, source) {
		rule := string(cell.Value(source))
		if !strings.Contains(rule, "-") {
			return nil
		}
		rightAligned = append(rightAligned, rule[0] != ':' && rule[len(rule)-1] == ':')
	}
	return rightAligned
}

// cells cuts a line at each bar that is not escaped.
func cells(line text.Segment, source []byte) []text.Segment {
	line = trim(line, source)
	var found []text.Segment
	start := line.Start
	for i := start; i < line.Stop; i++ {
		switch source[i] {
		case '\\':
			i++
		case '|':
			if i > line.Start {
				found = append(found, trim(text.NewSegment(start, i), source))
			}
			start = i + 1
		}
	}
	if start < line.Stop {
		found = append(found, trim(text.NewSegment(start, line.Stop), source))
	}
	return found
}

func trim(s text.Segment, source []byte) text.Segment {
	s = s.TrimLeftSpace(source)
	return s.TrimRightSpace(source)
}

// table writes a narrow table as a monospaced grid, and any other as one record for each row.
func (w *writer) table(t *table) {
	var rows [][]page
	var widths []int
	fitsGrid := true
	for row := t.FirstChild(); row != nil; row = row.NextSibling() {
		var pages []page
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			inner := writer{source: w.source, inCell: true, columns: w.columns}
			inner.inside[Bold] = row == t.FirstChild()
			inner.inlines(cell)
			column := len(pages)
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], displayWidth(string(inner.text)))
			hasLink := slices.ContainsFunc(inner.spans, func(s span) bool { return s.kind == Link })
			fitsGrid = fitsGrid && !hasLink && !bytes.ContainsRune(inner.text, '\n')
			pages = append(pages, page{string(inner.text), inner.spans})
		}
		rows = append(rows, pages)
	}
	total := -len(gutter)
	for _, n := range widths {
		total += n + len(gutter)
	}
	switch {
	case fitsGrid && w.columns == 0 && total <= maxGridWidth:
		w.styled(Block, "", func() { w.grid(rows, widths, t.rightAligned) })
	case fitsGrid && total+len(w.indent) <= w.columns:
		w.grid(rows, widths, t.rightAligned)
	default:
		w.records(rows)
	}
}

func (w *writer) grid(rows [][]page, widths []int, rightAligned []bool) {
	rule := make([]page, len(widths))
	for column, n := range widths {
		rule[column].text = strings.Repeat("─", n)
	}
	var lines []string
	for _, row := range slices.Insert(rows, 1, rule) {
		var line strings.Builder
		for column, cell := range row {
			padding := strings.Repeat(" ", widths[column]-displayWidth(cell.text))
			if column < len(rightAligned) && rightAligned[column] {
				line.WriteString(padding + cell.text + gutter)
			} else {
				line.WriteString(cell.text + padding + gutter)
			}
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
	}
	w.write(strings.Join(lines, "\n"))
}

// displayWidth counts the cells that text takes in a monospaced font.
func displayWidth(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

func (w *writer) records(rows [][]page) {
	var labels []page
	tooLong := func(header page) bool { return len(header.text) > maxLabel }
	if len(rows) > 1 && len(rows[1]) >= len(rows[0]) && !slices.ContainsFunc(rows[0], tooLong) {
		labels, rows = rows[0], rows[1:]
	}
	gap := ""
	for _, row := range rows {
		for column, cell := range row {
			w.write(gap)
			if column < len(labels) && labels[column].text != "" {
				w.styled(Bold, "", func() { w.paste(labels[column]); w.write(":") })
				w.write(" ")
			}
			w.paste(cell)
			gap = "\n" + w.indent
		}
		gap = "\n\n" + w.indent
	}
}

func (w *writer) paste(p page) {
	for _, s := range p.spans {
		s.start, s.end = s.start+len(w.text), s.end+len(w.text)
		w.spans = append(w.spans, s)
	}
	w.write(p.text)
}
