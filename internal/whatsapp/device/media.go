package device

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // for image.DecodeConfig
	_ "image/png"
	"io"
	"net/http"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"

	"claw/internal/chat"
	"claw/internal/text"
	"claw/internal/whatsapp/wire"
)

// Limits on what is sent, in bytes.
const (
	maxPhoto = 5 << 20 // a larger picture goes as a document
	maxFile  = 100 << 20
)

// A ref is all that it takes to download a file later. It is a whatsmeow.DownloadableMessage.
type ref struct {
	Path                   string
	Key, SHA256, EncSHA256 []byte
	Type                   whatsmeow.MediaType
}

func (r ref) GetDirectPath() string             { return r.Path }
func (r ref) GetMediaKey() []byte               { return r.Key }
func (r ref) GetFileSHA256() []byte             { return r.SHA256 }
func (r ref) GetFileEncSHA256() []byte          { return r.EncSHA256 }
func (r ref) GetMediaType() whatsmeow.MediaType { return r.Type }

func (d *device) fetch(ctx context.Context, encoded string) (io.ReadCloser, error) {
	var file ref
	if err := json.Unmarshal([]byte(encoded), &file); err != nil {
		return nil, refuse(err)
	}
	content, err := d.network.Download(ctx, file)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, refuse(fmt.Errorf("it is larger than %d MB", chat.MaxFile>>20))
	case isAny(err, whatsmeow.ErrMediaDownloadFailedWith403, whatsmeow.ErrMediaDownloadFailedWith404, whatsmeow.ErrMediaDownloadFailedWith410, whatsmeow.ErrNoURLPresent):
		return nil, refuse(errors.New("it is no longer on WhatsApp's servers"))
	}
	return io.NopCloser(bytes.NewReader(content)), text.WithoutURL(err)
}

// sendFile sends a picture as a photo and all else as a document.
func (d *device) sendFile(ctx context.Context, out wire.Outgoing, content io.Reader) (none, error) {
	file := out.File
	if file.Size > maxFile {
		return none{}, refuse(fmt.Errorf("it is larger than %d MB", maxFile>>20))
	}
	kind, picture := whatsmeow.MediaDocument, image.Config{}
	if file.IsPhoto(maxPhoto) {
		var head bytes.Buffer
		var err error
		if picture, _, err = image.DecodeConfig(io.TeeReader(content, &head)); err == nil {
			kind = whatsmeow.MediaImage
		}
		content = io.MultiReader(&head, content)
	}
	up, err := d.network.UploadReader(ctx, content, nil, kind)
	if err != nil {
		return none{}, text.WithoutURL(err)
	}
	if kind == whatsmeow.MediaImage {
		return d.send(ctx, out, &waE2E.Message{ImageMessage: &waE2E.ImageMessage{
			URL: &up.URL, DirectPath: &up.DirectPath, MediaKey: up.MediaKey, FileSHA256: up.FileSHA256, FileEncSHA256: up.FileEncSHA256, FileLength: &up.FileLength,
			Mimetype: &file.MIME, Caption: &out.Text, ContextInfo: d.contextFor(out.Chat),
			Width: new(uint32(picture.Width)), Height: new(uint32(picture.Height)),
		}})
	}
	return d.send(ctx, out, &waE2E.Message{DocumentMessage: &waE2E.DocumentMessage{
		URL: &up.URL, DirectPath: &up.DirectPath, MediaKey: up.MediaKey, FileSHA256: up.FileSHA256, FileEncSHA256: up.FileEncSHA256, FileLength: &up.FileLength,
		Mimetype: new(cmp.Or(file.MIME, "application/octet-stream")), Caption: &out.Text, ContextInfo: d.contextFor(out.Chat),
		FileName: &file.Name, Title: &file.Name,
	}})
}

// mediaTransport bounds a download, whose stated size is only the sender's word,
// and marks an upload that is refused for good, which whatsmeow tells only in words.
type mediaTransport struct{ http.RoundTripper }

func (t mediaTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if code := response.StatusCode; request.Method == http.MethodPost &&
		(code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnsupportedMediaType) {
		response.Body.Close()
		return nil, refuse(fmt.Errorf("the upload to WhatsApp was refused with HTTP %d", code))
	}
	const encryption = 32 // bytes of padding and signature, at most
	response.Body = http.MaxBytesReader(nil, response.Body, chat.MaxFile+encryption)
	return response, nil
}
