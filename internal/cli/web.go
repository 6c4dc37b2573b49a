package cli

import (
	"fmt"
	"net/http"
	"os"

	"claw/internal/client"
	"claw/internal/webui"
)

type webCommand struct{}

func (webCommand) Run(e *env) error {
	gateway, err := client.New(e.home)
	if err != nil {
		return err
	}
	var link struct{ URL string }
	if err := gateway.Do(e.ctx, http.MethodPost, "/web/link", nil, &link); err != nil {
		return err
	}
	if interactive() {
		fmt.Fprintf(os.Stderr, "Open this link in a browser. It signs in as you, once, within %.0f minutes.\n", webui.LinkLife.Minutes())
	}
	_, err = fmt.Println(link.URL)
	return err
}
