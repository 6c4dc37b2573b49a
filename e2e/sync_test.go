package e2e

import (
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
	"claw/internal/store"
)

func TestAStepThatCostsOrChangesSomethingIsOnDiskBeforeItsToolRuns(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]struct{ price, tool, args string }{
		"a paid answer":    {"1.0", "read", `{"path":"."}`},
		"a written file":   {"0.0", "write", `{"path":"a.txt","content":"a"}`},
		"a note in memory": {"0.0", "memory", `{"action":"save","text":"likes tea"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			model := modeltest.New(t, modeltest.Replies(modeltest.Use(step.tool, step.args), modeltest.Text("done")))
			g := rig.NewOn(t, "", strings.ReplaceAll(free(model), "= 0.0", "= "+step.price)).Start()
			db := g.DB()
			_, err := db.Exec(t.Context(), `CREATE TABLE commits (entry INTEGER, synchronous INTEGER);
				CREATE TRIGGER watch AFTER INSERT ON log BEGIN INSERT INTO commits SELECT new.id, synchronous FROM pragma_synchronous; END`)
			rig.Must(t, err)
			rig.Contains(t, rig.Open(t, g.Owner(), nil).Ask("go"), "done")

			const full = 2
			mode, err := store.One(db.Read(t.Context()), store.Column[int],
				`SELECT synchronous FROM commits JOIN log ON id = entry WHERE kind = 'assistant' ORDER BY id LIMIT 1`)
			if err != nil || mode != full {
				t.Fatalf("the call was committed with synchronous = %d: %v", mode, err)
			}
		})
	}
}
