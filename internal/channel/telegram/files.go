package telegram

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"claw/internal/chat"
	"claw/internal/gateway"
)

const maxPhoto = 10 << 20 // bytes; a larger picture goes as a document

// sendFile sends a picture as a photo and all else as a document.
func (c *Channel) sendFile(ctx context.Context, reply chat.Reply) error {
	if reply.File.IsPhoto(maxPhoto) {
		if err := c.uploadAs(ctx, "sendPhoto", "photo", reply); !refused(err, http.StatusBadRequest) {
			return err
		}
	}
	return c.uploadAs(ctx, "sendDocument", "document", reply)
}

func (c *Channel) uploadAs(ctx context.Context, method, field string, reply chat.Reply) error {
	return c.sendMending(ctx, reply, outgoing{}, func(out outgoing) error {
		content, err := reply.Open()
		if err != nil {
			return err
		}
		defer content.Close()
		out.Caption, out.Text = out.Text, ""
		return c.api.upload(ctx, method, out, field, reply.File.Name, content)
	})
}

// Fetch downloads a file that came with a message.
func (c *Channel) Fetch(ctx context.Context, file chat.File) (io.ReadCloser, error) {
	var found struct {
		Path string `json:"file_path"`
	}
	err := c.api.call(ctx, "getFile", map[string]string{"file_id": file.Ref}, &found)
	if refused(err, http.StatusBadRequest, "too big") {
		return nil, gateway.Permanent(errors.New("a Telegram bot can download files of up to 20 MB only"))
	}
	if err != nil {
		return nil, err
	}
	response, err := c.api.do(ctx, http.MethodGet, "/file/bot"+c.api.token+"/"+found.Path, "", nil)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("the download from Telegram failed with HTTP %d", response.StatusCode)
	}
	return response.Body, nil
}
