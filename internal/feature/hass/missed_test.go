package hass

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestEachUnreadOutageCountsAndStoresNoOtherAttributes(t *testing.T) {
	at := func(hour int64) time.Time { return time.Unix(hour*3600, 0) }
	dry := func(hour int64) *entity {
		return &entity{ID: "a.leak", State: "off", Changed: at(hour), Attributes: []byte(`{"friendly_name":"Cellar","access_token":"canary"}`)}
	}
	h, w := new(Home), &watch{subscription: subscription{Terms: terms{Patterns: []string{"a.*"}, To: "on"}}}
	w.Seen.take(dry(1))
	for _, hour := range []int64{3, 5} {
		h.entities = map[string]*entity{"a.leak": dry(hour)}
		h.catchUp(w)
	}
	stored, err := json.Marshal(w.Seen)
	if w.Seen = (checkpoint{}); err != nil || json.Unmarshal(stored, &w.Seen) != nil || strings.Contains(string(stored), "canary") {
		t.Fatalf("stored %s, %v", stored, err)
	}
	for _, hour := range []int64{2, 4} {
		h.fill(w, w.Seen.Gaps[0], map[string][]pastState{"a.leak": {{State: "on", Seconds: float64(at(hour).Unix())}}})
	}
	if c := w.changes["a.leak"]; c.steps != 2 || !c.at.Equal(at(4)) || !strings.HasPrefix(c.String(), "Cellar") || len(w.Seen.Gaps) > 0 {
		t.Fatalf("found %+v, and %d gaps are left", c, len(w.Seen.Gaps))
	}
}
