package uploads

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strconv"
	"time"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/text"
)

const (
	fetchTimeout = 2 * time.Minute
	// envelope is room for the multipart framing around a file.
	envelope = 64 << 10
)

// A source is a file on its way in. Its faults are its sender's, not the gateway's, and stay faults on every further Read.
type source struct {
	io.ReadCloser
	blame func(error) error
	err   error
}

func (s *source) Read(p []byte) (n int, err error) {
	if s.err != nil {
		return 0, s.err
	}
	if n, err = s.ReadCloser.Read(p); err != nil && err != io.EOF {
		s.err = s.blame(err)
		return n, s.err
	}
	return n, err
}

func openPart(w http.ResponseWriter, r *http.Request) (name string, content io.ReadCloser, err error) {
	if r.ContentLength > chat.MaxFile+envelope {
		return "", nil, tooLarge(chat.MaxFile)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // not every connection has deadlines
	r.Body = http.MaxBytesReader(w, r.Body, chat.MaxFile+envelope)
	part, err := filePart(r)
	if err != nil {
		return "", nil, api.Invalid(`Send a multipart form with a part named "file", or give a url.`)
	}
	brokeOff := func(err error) error { return api.Invalid("The upload broke off: %v", err) }
	return part.FileName(), &source{ReadCloser: io.NopCloser(part), blame: brokeOff}, nil
}

func filePart(r *http.Request) (*multipart.Part, error) {
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	for {
		part, err := parts.NextPart()
		if err != nil || part.FormName() == "file" {
			return part, err
		}
	}
}

func (s *Service) openURL(_ http.ResponseWriter, r *http.Request) (name string, content io.ReadCloser, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), fetchTimeout)
	context.AfterFunc(r.Context(), cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, api.Param(r, "url"), nil)
	if err != nil || !text.IsWebAddress(request.URL.String()) {
		return "", nil, api.Problem(http.StatusBadRequest, "INVALID_URL", "The url must start with http:// or https://.")
	}
	response, err := s.Fetch(request)
	if err != nil {
		return "", nil, fetchFault(err)
	}
	if response.StatusCode != http.StatusOK {
		err = fetchFault(errors.New("its server answered " + strconv.Itoa(response.StatusCode)))
	} else if response.ContentLength > chat.MaxFile {
		err = tooLarge(chat.MaxFile)
	}
	if err != nil {
		return "", nil, errors.Join(err, response.Body.Close())
	}
	_, disposition, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition")) // most have none
	return cmp.Or(disposition["filename"], path.Base(response.Request.URL.Path)), &source{ReadCloser: response.Body, blame: fetchFault}, nil
}

func fetchFault(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return api.Problem(http.StatusGatewayTimeout, "UPLOAD_TIMEOUT", "The url took more than two minutes.")
	}
	return api.Problem(http.StatusBadGateway, "UPSTREAM_ERROR", "The url could not be fetched: "+text.WithoutURL(err).Error())
}
