package cli

import (
	"encoding/xml"
	"slices"
	"testing"
)

func TestTheLaunchdJobKeepsItsValuesAsText(t *testing.T) {
	const program, key = "/Users/A & B/claw", `</string>"<`
	var job struct {
		Arguments []string `xml:"dict>array>string"`
		Values    []string `xml:"dict>dict>string"`
	}
	err := xml.Unmarshal([]byte(launchdJob(program, map[string]string{"KEY": key})), &job)
	if err != nil || !slices.Equal(job.Arguments, []string{program, "serve"}) || !slices.Equal(job.Values, []string{key}) {
		t.Fatalf("got %q, %v", job, err)
	}
}
