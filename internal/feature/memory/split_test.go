package memory

import "testing"

func TestABulletMayBeFollowedByAnySpace(t *testing.T) {
	for line, want := range map[string]string{"- tea": "tea", "*\ttea": "tea", "+\u00a0tea": "tea", "-5 °C": "-5 °C", "-": "-", "": ""} {
		if got, _ := cutBullet(line); got != want {
			t.Errorf("%q gave %q", line, got)
		}
	}
}
