package chat

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// ZoneName finds the IANA name of a time zone as a person types it: in any letter case, or by its city alone.
func ZoneName(typed string) (string, error) {
	name := strings.Join(strings.Fields(typed), "_")
	previous := '/'
	titled := strings.Map(func(r rune) rune {
		if !unicode.IsLetter(previous) {
			r = unicode.ToUpper(r)
		}
		previous = r
		return r
	}, strings.ToLower(name))
	titled = strings.NewReplacer("_Of_", "_of_", "_Es_", "_es_", "-Au-", "-au-").Replace(titled)

	candidates := []string{titled, name, strings.ToUpper(name)}
	for region := range strings.FieldsSeq("Europe America Asia Africa Australia Pacific Atlantic Indian") {
		candidates = append(candidates, region+"/"+titled)
	}
	for _, candidate := range candidates {
		// EST and MST know no daylight saving, unlike most who would type them.
		if _, err := time.LoadLocation(candidate); err == nil && !slices.Contains([]string{"", "LOCAL", "EST", "MST"}, strings.ToUpper(candidate)) {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("%.64q is not a known time zone; name one such as Europe/Berlin, America/New_York or UTC", typed)
}
