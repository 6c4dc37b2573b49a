// Package document turns a file or a web page into text that a model can read.
//
// Pages and PDFs are read by a child process, since a small one can make a
// parser loop, overflow its stack or take all memory. A test that reads one
// calls ServeHelper first thing in its TestMain.
package document

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"claw/internal/text"
)

// Limits, in bytes.
const (
	MaxSize = 50 << 20 // of a document, and of its text
	maxHTML = 10 << 20
)

// ErrNotText is in the error for a kind of file that has no text to give, such as an image.
var ErrNotText = errors.New("not text, HTML or PDF")

// Text returns a document's text: Markdown for HTML, the words of a PDF, and any other text,
// CSV included, as UTF-8. contentType and name may be empty. A name that is a URL makes links absolute.
func Text(ctx context.Context, data []byte, contentType, name string) (string, error) {
	if len(data) > MaxSize {
		return "", fmt.Errorf("it is larger than %d MB", MaxSize>>20)
	}
	declared, _, _ := mime.ParseMediaType(contentType)
	sniffed, _, _ := strings.Cut(http.DetectContentType(data), ";")
	startsLate := declared == "application/pdf" && bytes.Contains(data[:min(len(data), 1024)], []byte("%PDF-"))
	if sniffed == "application/pdf" || startsLate {
		words, err := parse(ctx, "PDF", bytes.NewReader(data), "")
		if words == "" && err == nil {
			err = errors.New("the PDF holds no text; it may be a scan")
		}
		return words, err
	}
	content := decode(data, contentType)
	// The sniffer takes any text that starts with "BM" for a picture, so the text itself decides.
	if !strings.HasPrefix(sniffed, "text/") && strings.ContainsAny(text.Head(content, 1024), "\x00\x01\x02\x03\x04") {
		return "", fmt.Errorf("it is %s, %w", sniffed, ErrNotText)
	}
	if !isHTML(declared, sniffed, name) {
		return text.Clean(content), nil
	}
	if len(content) > maxHTML {
		return "", fmt.Errorf("the page is larger than %d MB", maxHTML>>20)
	}
	return parse(ctx, "page", strings.NewReader(content), name)
}

// IsPicture reports whether a sniffed media type is one that models can see.
func IsPicture(kind string) bool {
	return kind == "image/png" || kind == "image/jpeg" || kind == "image/gif" || kind == "image/webp"
}

func isHTML(declared, sniffed, name string) bool {
	if declared != "" && declared != "application/octet-stream" {
		return declared == "text/html" || declared == "application/xhtml+xml"
	}
	switch strings.ToLower(path.Ext(name)) {
	case ".html", ".htm", ".xhtml":
		return true
	case ".md", ".markdown", ".txt", ".csv":
		return false
	}
	return sniffed == "text/html"
}

func decode(data []byte, contentType string) string {
	// The guess looks at the first kilobyte only, and calls plain ASCII Windows-1252.
	if encoding, _, certain := charset.DetermineEncoding(data, contentType); certain || !utf8.Valid(data) {
		data, _ = encoding.NewDecoder().Bytes(data) // it replaces what it cannot read
	}
	return text.Decode(data)
}
