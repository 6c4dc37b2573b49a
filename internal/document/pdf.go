package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ledongthuc/pdf"
)

// attempt turns the parser's way of reporting damage into an error.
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
	return attempt(func() error {
		file, err := pdf.NewReader(bytes.NewReader(data), int64(len(data)))
		if errors.Is(err, pdf.ErrInvalidPassword) {
			return errors.New("it needs a password")
		} else if err != nil {
			return err
		}
		number, fonts := 0, map[string]*font{}
		return eachPage(file.Trailer().Key("Root").Key("Pages"), 0, func(page pdf.Page) error {
			number++
			t := typesetter{fonts: fonts}
			if err := attempt(func() error { t.read(page.V.Key("Contents"), page.Resources(), 0); return nil }); err != nil {
				fmt.Fprintf(&t.out, "\n[Page %d could not be read to its end.]", number)
			}
			_, err := io.WriteString(out, t.String()+"\n\n")
			return err
		})
	})
}

func eachPage(node pdf.Value, depth int, visit func(pdf.Page) error) error {
	kids := node.Key("Kids")
	if kids.IsNull() {
		return visit(pdf.Page{V: node})
	} else if depth > 64 {
		return errors.New("its pages contain themselves")
	}
	for i := range kids.Len() {
		if err := eachPage(kids.Index(i), depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}
