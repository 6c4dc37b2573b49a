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

// filesFolder has a folder for each task with files, in its user's workspace.
const filesFolder = "a2a"

// maxFiles is how many files one message or one result may have. Together they may be as large as chat.MaxFile.
const maxFiles = 50

func textParts(words string) wire.ContentParts { return wire.ContentParts{wire.NewTextPart(words)} }

// splitParts returns the words of parts, and their files. Two texts in a row are joined by a separator,
// and data and links get lines of their own. A link stays a link: nothing is fetched on a peer's word.
func splitParts(parts []*wire.Part, separator string) (words string, files []*wire.Part) {
	var joined strings.Builder
	afterText := false
	add := func(piece string, isText bool) {
		if isText && afterText {
			joined.WriteString(separator)
		} else if joined.Len() > 0 {
			joined.WriteString("\n")
		}
		joined.WriteString(piece)
		afterText = isText
	}
	for _, part := range parts {
		if part == nil {
			continue
		}
		switch content := part.Content.(type) {
		case wire.Text:
			add(string(content), true)
		case wire.URL:
			add(fmt.Sprintf("[%s: %s]", cmp.Or(part.Filename, "file"), content), false)
		case wire.Data:
			encoded, _ := json.Marshal(content.Value) // it came from JSON
			add(string(encoded), false)
		case wire.Raw:
			files = append(files, part)
		}
	}
	return text.Clean(joined.String()), files
}

// wordsOf is the text of a message, which may be nil.
func wordsOf(m *wire.Message) string {
	if m == nil {
		return ""
	}
	words, _ := splitParts(m.Parts, "\n")
	return words
}

// resultOf is the words and files of artifacts. The text parts of one are chunks of one text.
func resultOf(artifacts []*wire.Artifact) (words string, files []*wire.Part) {
	var texts []string
	for _, artifact := range artifacts {
		if artifact == nil {
			continue
		}
		said, attached := splitParts(artifact.Parts, "")
		files = append(files, attached...)
		if said != "" {
			texts = append(texts, said)
		}
	}
	return strings.Join(texts, "\n\n"), files
}

// outcome is what a task has to show: its question, its result, or else what the agent said with its last state.
func outcome(status wire.TaskStatus, artifacts []*wire.Artifact) (words string, files []*wire.Part) {
	words, files = resultOf(artifacts)
	state := stateOf(status.State)
	if status.Message == nil || state == failed {
		return words, files
	}
	said, attached := splitParts(status.Message.Parts, "\n")
	files = append(files, attached...)
	if state == inputRequired {
		return cmp.Or(said, words), files
	}
	return cmp.Or(words, said), files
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

// saveFiles writes files into a folder of a workspace, within a user's limit on storage.
func (f *Feature) saveFiles(user chat.User, space, folder string, files []*wire.Part) (saved []chat.File, err error) {
	if err := f.Gateway.Spaces.CheckRoom(user, space, int64(sizeOf(files))); err != nil {
		return nil, chat.Refused.Because(err.Error())
	}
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

// removeFiles deletes a folder of a workspace, and the one above it if that is then empty.
func (f *Feature) removeFiles(space, folder string) error {
	root, err := f.Gateway.Spaces.Root(space)
	if err != nil {
		return err
	}
	defer root.Close()
	err = root.RemoveAll(folder)
	if above := path.Dir(folder); above != filesFolder { // another task may be about to write there
		_ = root.Remove(above)
	}
	return err
}
