package client

import (
	"bytes"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"claw/internal/protocol"
)

// Upload streams a file to the gateway, and decodes its description into result. content is called for each attempt.
func (c *Client) Upload(ctx context.Context, query url.Values, name string, size int64, content func() io.Reader, result any) error {
	var framing bytes.Buffer
	form := multipart.NewWriter(&framing)
	if _, err := form.CreateFormFile("file", name); err != nil {
		return err
	}
	split := framing.Len()
	if err := form.Close(); err != nil {
		return err
	}
	return c.authorised(ctx, func(token string) error {
		body := io.MultiReader(bytes.NewReader(framing.Bytes()[:split]), content(), bytes.NewReader(framing.Bytes()[split:]))
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+protocol.Prefix+"/files/upload?"+query.Encode(), body)
		if err != nil {
			return err
		}
		request.ContentLength = int64(framing.Len()) + size
		request.Header.Set("Content-Type", form.FormDataContentType())
		return c.exchange(request, token, result)
	})
}

// Download opens a file by its id. The caller closes it.
func (c *Client) Download(ctx context.Context, id string) (file protocol.Download, content io.ReadCloser, err error) {
	if err := c.Do(ctx, http.MethodGet, "/files/"+url.PathEscape(id)+"/download-url", nil, &file); err != nil {
		return file, nil, err
	}
	// The link names the gateway's public address, which this computer may not reach.
	_, link, _ := strings.Cut(file.URL, protocol.Prefix)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+protocol.Prefix+link, nil)
	if err != nil {
		return file, nil, err
	}
	response, err := c.open(request)
	if err != nil {
		return file, nil, err
	}
	return file, response.Body, nil
}
