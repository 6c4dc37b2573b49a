package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ledongthuc/pdf"
)

// A few bytes of PDF can name a page or a form billions of times. So work is
// counted, in bytes of content and of text, against a budget that grows with the file.
const (
	leastBudget   = 8 << 20
	budgetPerByte = 100
	entryCost     = 4 // in a font's tables
	readCost      = 128
	objectCost    = 512 // of looking up a page, a font or a form

	maxPageDepth = 64
)

var errOverBudget = errors.New("it holds far more than its size suggests")

// A reading is what the pages of one PDF share.
type reading struct {
	file     io.ReaderAt
	out      io.Writer
	fonts    map[string]*font
	textless map[string]bool // forms, such as a drawing behind every page
	budget   int64
	pages    int
}

// spend panics once the budget is used up, as the library does at damage.
func (r *reading) spend(work int) {
	r.budget -= int64(work)
	if r.budget < 0 {
		panic(errOverBudget)
	}
}

// ReadAt ends the library's loops too, as through an index that continues in itself.
func (r *reading) ReadAt(p []byte, offset int64) (int, error) {
	r.spend(readCost)
	return r.file.ReadAt(p, offset)
}

// attempt turns a panic into an error.
func attempt(parse func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	return parse()
}

func writePages(out io.Writer, data []byte) error {
	data = data[max(0, bytes.Index(data, []byte("%PDF-"))):]
	if bytes.HasPrefix(data, []byte("%PDF-2.")) { // the parser refuses the number, and reads the format
		copy(data, "%PDF-1.7")
	}
	r := &reading{
		file: bytes.NewReader(data), out: out, fonts: map[string]*font{}, textless: map[string]bool{},
		budget: leastBudget + budgetPerByte*int64(len(data)),
	}
	return attempt(func() error {
		file, err := pdf.NewReader(r, int64(len(data)))
		if errors.Is(err, pdf.ErrInvalidPassword) {
			return errors.New("it needs a password")
		} else if err != nil {
			return err
		}
		return r.tree(file.Trailer().Key("Root").Key("Pages"), pdf.Value{}, 0)
	})
}

// tree writes the pages below a node, which may inherit their resources.
func (r *reading) tree(node, resources pdf.Value, depth int) error {
	r.spend(objectCost)
	if own := node.Key("Resources"); !own.IsNull() {
		resources = own
	}
	kids := node.Key("Kids")
	if kids.IsNull() {
		return r.page(node, resources)
	} else if depth > maxPageDepth {
		return errors.New("its pages contain themselves")
	}
	for i := range kids.Len() {
		if err := r.tree(kids.Index(i), resources, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) page(node, resources pdf.Value) error {
	r.pages++
	t := typesetter{reading: r, graphics: graphics{toPage: translation(0, 0), stretch: 1}, line: translation(0, 0)}
	damage := attempt(func() error { return t.read(node.Key("Contents"), resources, 0) })
	text := t.text()
	if damage != nil {
		text += fmt.Sprintf("\n[Page %d could not be read to its end.]", r.pages)
	}
	_, err := io.WriteString(r.out, strings.TrimSpace(text)+"\n\n")
	return err
}

// content is what can be read of a stream, or of an array of them.
func (r *reading) content(v pdf.Value) (_ string, damage error) {
	streams := []pdf.Value{v}
	for i := range v.Len() {
		r.spend(objectCost)
		streams = append(streams, v.Index(i))
	}
	var all strings.Builder
	for _, stream := range streams {
		if stream.Kind() == pdf.Stream {
			n, err := io.Copy(&all, io.LimitReader(stream.Reader(), r.budget+1))
			r.spend(int(n))
			damage = cmp.Or(damage, err)
			all.WriteByte('\n')
		}
	}
	return all.String(), damage
}
