package a2a

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"path"
	"strings"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/internal/chat"
	"claw/internal/text"
	"claw/internal/workspace"
)

// maxFiles is how many files one message or one result may have. Together they may be as large as chat.MaxFile.
const maxFiles = 50

// read splits parts into their words, joined by a separator, and their files. A link stays a link: nothing is fetched on a peer's word.
func read(parts []*wire.Part, separator string) (words string, files []*wire.Part) {
	var pieces []string
	for _, part := range parts {
		if part == nil {
			continue
		}
		switch content := part.Content.(type) {
		case wire.Text:
			pieces = append(pieces, string(content))
		case wire.URL:
			pieces = append(pieces, fmt.Sprintf("[%s: %s]", cmp.Or(part.Filename, "file"), content))
		case wire.Data:
			encoded, _ := json.Marshal(content.Value) // it came from JSON
			pieces = append(pieces, string(encoded))
		case wire.Raw:
			files = append(files, part)
		}
	}
	return text.Clean(strings.Join(pieces, separator)), files
}

// wordsOf is the text of a message, which may be nil.
func wordsOf(m *wire.Message) string {
	if m == nil {
		return ""
	}
	words, _ := read(m.Parts, "\n")
	return words
}

// resultOf is the words and files of artifacts. The text parts of one are chunks of one text.
func resultOf(artifacts []*wire.Artifact) (words string, files []*wire.Part) {
	var texts []string
	for _, artifact := range artifacts {
		if artifact == nil {
			continue
		}
		said, attached := read(artifact.Parts, "")
		if files = append(files, attached...); said != "" {
			texts = append(texts, said)
		}
	}
	return strings.Join(texts, "\n\n"), files
}

func sizeOf(files []*wire.Part) (size int) {
	for _, file := range files {
		size += len(file.Raw())
	}
	return size
}

func checkFiles(files []*wire.Part) error {
	if len(files) > maxFiles || sizeOf(files) > chat.MaxFile {
		return fmt.Errorf("a task's files may be at most %d, and %d MB in all", maxFiles, chat.MaxFile>>20)
	}
	return nil
}

// saveFiles writes files into a folder of a workspace.
func (f *Feature) saveFiles(space, folder string, files []*wire.Part) (saved []chat.File, err error) {
	taken := map[string]bool{}
	for i, part := range files {
		name := workspace.FileName(part.Filename)
		for taken[strings.ToLower(name)] {
			name = fmt.Sprintf("%d-%s", i+1, name)
		}
		taken[strings.ToLower(name)] = true
		file := chat.File{Name: name, MIME: text.Line(part.MediaType, 100), Size: int64(len(part.Raw())), Space: space, Path: path.Join(folder, name)}
		if err := f.Gateway.Spaces.Write(space, file.Path, bytes.NewReader(part.Raw())); err != nil {
			return nil, err
		}
		saved = append(saved, file)
	}
	return saved, nil
}

// filePart reads a file of a workspace.
func (f *Feature) filePart(space, file string) (*wire.Part, error) {
	content, err := f.Gateway.Spaces.Read(space, file, chat.MaxFile)
	part := wire.NewRawPart(content)
	part.Filename = workspace.FileName(file)
	part.MediaType, _, _ = strings.Cut(cmp.Or(mime.TypeByExtension(path.Ext(file)), "application/octet-stream"), ";")
	return part, err
}

func (f *Feature) removeFiles(t *task) error {
	root, err := f.Gateway.Spaces.Root(t.UserID)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(t.folder())
}
