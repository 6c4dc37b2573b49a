// Package files gives the agent its workspace: the tools read, write, edit and send_file.
package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/document"
	"claw/internal/text"
	"claw/internal/workspace"
)

const (
	maxLines     = 2000
	maxLineBytes = 8 << 10
	maxReadBytes = 32 << 10
	maxEditBytes = 16 << 20
	maxSendBytes = 50 << 20
)

type tools struct {
	spaces workspace.Spaces
	send   func(context.Context, chat.Reply) error
}

// Actions declares the tools. send puts a reply into the outbox.
func Actions(spaces workspace.Spaces, send func(context.Context, chat.Reply) error) []*action.Action {
	t, permission := tools{spaces, send}, access.Permission{Name: "tools:files", Rank: chat.Member}
	return []*action.Action{
		action.New(action.Spec{Name: "read", Tool: "Read a text file, PDF or image, or list a folder.", Permission: permission, Repeatable: true}, t.read),
		action.New(action.Spec{Name: "write", Tool: "Create or replace a file.", Permission: permission, Ordered: true}, t.write),
		action.New(action.Spec{Name: "edit", Tool: "Replace text in a file.", Permission: permission, Ordered: true}, t.edit),
		action.New(action.Spec{Name: "send_file", Tool: "Send a workspace file to this chat.", Permission: permission, Ordered: true}, t.sendFile),
	}
}

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" help:"first line, from 1"`
	Limit  int    `json:"limit,omitempty"`
}

func (t tools) read(ctx context.Context, call *action.Call, args readArgs) (any, error) {
	if args.Offset < 0 || args.Limit < 0 {
		return nil, errors.New("offset and limit must not be negative")
	}
	file, info, err := t.spaces.Open(call.Space, args.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	first, limit := max(args.Offset, 1), min(cmp.Or(args.Limit, maxLines), maxLines)
	if info.IsDir() {
		return list(file, first, limit)
	}
	content := bufio.NewReader(file)
	start, _ := content.Peek(512) // a shorter file is no fault
	switch kind := http.DetectContentType(start); {
	case strings.HasPrefix(kind, "text/") || len(start) == 0:
		return lines(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), first, limit)
	case document.IsPicture(kind) && info.Size() <= chat.MaxFile:
		data, err := io.ReadAll(content)
		return action.Picture{Text: fmt.Sprintf("%s (%s, %d bytes)", args.Path, kind, info.Size()), Images: [][]byte{data}}, err
	case kind == "application/pdf" && info.Size() <= document.MaxSize:
		data, err := io.ReadAll(io.LimitReader(content, document.MaxSize))
		if err != nil {
			return nil, err
		}
		words, err := document.Text(ctx, data, kind, args.Path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", args.Path, err)
		}
		return lines(strings.NewReader(words), first, limit)
	case !bytes.Contains(start, []byte{0}) && kind != "application/pdf": // such as a log with colours
		return lines(content, first, limit)
	default:
		return nil, fmt.Errorf("%s is not text (%s, %d bytes)", args.Path, kind, info.Size())
	}
}

func list(folder *os.File, first, limit int) (string, error) {
	entries, err := folder.ReadDir(-1)
	if err != nil || len(entries) == 0 {
		return "(empty folder)", err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
		if entry.IsDir() {
			names[i] += "/"
		}
	}
	slices.Sort(names)
	return lines(strings.NewReader(strings.Join(names, "\n")), first, limit)
}

// lines returns a window of lines, and says how to read on. A line too long for one result counts as several.
func lines(content io.Reader, first, limit int) (string, error) {
	var out strings.Builder
	scanner, number := bufio.NewScanner(content), 0
	scanner.Split(splitLines)
	for scanner.Scan() {
		number++
		if number < first {
			continue
		}
		line := scanner.Bytes()
		if !utf8.Valid(line) { // as spreadsheets on Windows save it
			line, _ = charmap.Windows1252.NewDecoder().Bytes(line) // it reads any byte
		}
		if number >= first+limit || out.Len()+len(line) > maxReadBytes {
			return fmt.Sprintf("%s\n[More follows: read on with offset=%d]", out.String(), number), nil
		}
		out.Write(line)
	}
	switch {
	case scanner.Err() != nil:
		return "", scanner.Err()
	case number == 0:
		return "(empty file)", nil
	case number < first:
		return "", fmt.Errorf("the file has only %s", text.Count(number, "line"))
	}
	return out.String(), nil
}

// splitLines keeps line ends, and cuts a long line between two letters.
func splitLines(data []byte, atEnd bool) (int, []byte, error) {
	end := bytes.IndexByte(data[:min(len(data), maxLineBytes)], '\n') + 1
	switch {
	case end > 0:
	case len(data) > maxLineBytes:
		end = maxLineBytes
		for end > maxLineBytes-utf8.UTFMax && !utf8.RuneStart(data[end]) {
			end--
		}
	case atEnd && len(data) > 0:
		end = len(data)
	default:
		return 0, nil, nil
	}
	return end, data[:end], nil
}

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func (t tools) write(_ context.Context, call *action.Call, args writeArgs) (any, error) {
	return fmt.Sprintf("Wrote %s to %s", text.Count(len(args.Content), "byte"), args.Path), t.store(call, args.Path, args.Content)
}

func (t tools) store(call *action.Call, path, content string) error {
	return t.spaces.WriteFor(call.User, call.Space, path, content)
}

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"old" help:"must occur exactly once"`
	New  string `json:"new"`
}

func (t tools) edit(_ context.Context, call *action.Call, args editArgs) (any, error) {
	if args.Old == "" {
		return nil, errors.New("old is empty; use write to create a file")
	}
	data, err := t.spaces.Read(call.Space, args.Path, maxEditBytes)
	if err != nil {
		return nil, err
	}
	content := string(data)
	if strings.Contains(content, "\r\n") && !strings.Contains(args.Old+args.New, "\r") { // keep the file's line ends
		crlf := strings.NewReplacer("\n", "\r\n")
		if strings.Contains(content, crlf.Replace(args.Old)) {
			args.Old, args.New = crlf.Replace(args.Old), crlf.Replace(args.New)
		}
	}
	n := strings.Count(content, args.Old)
	if n == 1 && strings.Index(content, args.Old) != strings.LastIndex(content, args.Old) { // they overlap
		n++
	}
	switch n {
	case 0:
		if !utf8.Valid(data) {
			return nil, fmt.Errorf("%s is not in UTF-8; convert it first, as with iconv", args.Path)
		}
		return nil, fmt.Errorf("%s does not contain %q", args.Path, text.Head(args.Old, 80))
	case 1:
		return "Edited " + args.Path, t.store(call, args.Path, strings.Replace(content, args.Old, args.New, 1))
	default:
		return nil, fmt.Errorf("old occurs %d times in %s; include more of the text around it", n, args.Path)
	}
}

type sendArgs struct {
	Path    string `json:"path"`
	Caption string `json:"caption,omitempty"`
}

func (t tools) sendFile(ctx context.Context, call *action.Call, args sendArgs) (any, error) {
	file, info, err := t.spaces.Open(call.Space, args.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder", args.Path)
	} else if info.Size() > maxSendBytes {
		return nil, fmt.Errorf("%s is larger than %d MB", args.Path, maxSendBytes>>20)
	}
	local, err := t.spaces.Local(call.Space, args.Path)
	if err != nil {
		return nil, err
	}
	return "Sent " + args.Path, t.send(ctx, chat.Reply{To: call.Message.From, Text: args.Caption, Markdown: true, File: &chat.File{
		Name: filepath.Base(local), MIME: mime.TypeByExtension(filepath.Ext(local)), Size: info.Size(), Space: call.Space, Path: filepath.ToSlash(local),
	}})
}
