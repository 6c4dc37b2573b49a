package markup

import (
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Past these limits markup is left as text, which keeps parsing linear in time.
const (
	maxDepth   = 20   // of blocks within blocks; a list and its item count as two
	maxInlines = 2000 // pieces of text and markup in one paragraph
)

// Past these limits a whole text is left as it is. The parser keeps some hundred bytes for each
// line and table cell, and looks for the end of each link as far as the end of its line.
const (
	maxPieces   = 20_000   // lines and cells
	maxLinkScan = 16 << 20 // bytes
)

func isTooCostly(text string) bool {
	pieces, scan := strings.Count(text, "|"), 0
	for line := range strings.Lines(text) {
		pieces, scan = pieces+1, scan+strings.Count(line, "](")*len(line)
	}
	return pieces > maxPieces || scan > maxLinkScan
}

// markdownParser reads CommonMark with tables and strikethrough. HTML and link
// definitions stay text, since a chat would lose them. goldmark's own
// extensions are not used: importing them costs every start a quarter of a megabyte.
var markdownParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(inOrder(
			parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(),
			shallow{parser.NewListParser()}, parser.NewListItemParser(),
			parser.NewCodeBlockParser(), parser.NewATXHeadingParser(), parser.NewFencedCodeBlockParser(),
			shallow{parser.NewBlockquoteParser()}, parser.NewParagraphParser(),
		)...),
		parser.WithInlineParsers(inOrder(
			sparing{parser.NewCodeSpanParser()}, sparing{parser.NewLinkParser()}, sparing{parser.NewAutoLinkParser()},
			sparing{parser.NewEmphasisParser()}, sparing{tildes{}},
		)...),
		parser.WithParagraphTransformers(inOrder(tableFinder{})...),
	)
})

func inOrder(values ...any) []util.PrioritizedValue {
	ordered := make([]util.PrioritizedValue, len(values))
	for i, value := range values {
		ordered[i] = util.Prioritized(value, i)
	}
	return ordered
}

// isProse reports whether text certainly holds no Markdown, and so needs no parsing.
func isProse(text string) bool {
	if strings.ContainsAny(text, "*_`~[<&\\|\t\r") {
		return false
	}
	for line := range strings.Lines(text) {
		rest := strings.TrimLeft(line, "0123456789")
		if rest != "" && strings.IndexByte(" #>-+=.)", rest[0]) >= 0 {
			return false
		}
	}
	return true
}

// shallow keeps a block parser to maxDepth.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// sparing keeps an inline parser to maxInlines.
type sparing struct{ parser.InlineParser }

func (s sparing) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	if parent.ChildCount() > maxInlines {
		return nil
	}
	return s.InlineParser.Parse(parent, block, pc)
}

func (s sparing) CloseBlock(parent ast.Node, block text.Reader, pc parser.Context) {
	if closer, ok := s.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, pc)
	}
}

// tildes parses ~~struck~~ text. A single tilde means "about" or a home folder too often to count.
type tildes struct{}

type struck struct{ ast.Emphasis }

func (tildes) Trigger() []byte         { return []byte{'~'} }
func (tildes) IsDelimiter(b byte) bool { return b == '~' }
func (tildes) OnMatch(int) ast.Node    { return &struck{} }

func (tildes) CanOpenCloser(opener, closer *parser.Delimiter) bool { return opener.Char == closer.Char }

func (t tildes) Parse(_ ast.Node, block text.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	if before == '~' {
		return nil
	}
	line, segment := block.PeekLine()
	delimiter := parser.ScanDelimiter(line, before, 2, t)
	if delimiter == nil || delimiter.OriginalLength != 2 {
		return nil
	}
	delimiter.Segment = segment.WithStop(segment.Start + 2)
	block.Advance(2)
	pc.PushDelimiter(delimiter)
	return delimiter
}
