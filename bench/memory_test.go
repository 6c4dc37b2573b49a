package main

import (
	"errors"
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/store"
)

// BenchmarkMemory times whole questions through the memory tool, over one user's transcripts. The text is the
// prose of Go's own source. The stand-in embeds at once, in 384 dimensions, so a real model's time comes on top.
func BenchmarkMemory(b *testing.B) {
	for _, chunks := range []int{10_000, 100_000} {
		for _, mode := range []string{"full_text", "hybrid"} {
			b.Run(fmt.Sprintf("%d_chunks/%s", chunks, mode), func(b *testing.B) {
				config := ""
				if mode == "hybrid" {
					config = "[models]\nchain = [\"main\"]\nembed = \"embed\"\n" + instant(b, nil) + memoryEmbedder(b)
				}
				g, texts := rig.Start(b, config), memoryProse(b, chunks)
				memoryFill(b, g, texts)

				began := time.Now()
				conversation := rig.Open(b, g.Owner(), nil)
				for status := "Waiting"; strings.Contains(status, "Waiting"); time.Sleep(500 * time.Millisecond) {
					status = conversation.Ask("/embeddings")
					rig.Lacks(b, status, "down")
				}
				b.ReportMetric(time.Since(began).Seconds(), "index-s")

				g.Stop()
				conversation = rig.Open(b, g.Start().Owner(), nil)
				ask := func(i int) {
					words := strings.Fields(strings.NewReplacer(`"`, "", `\`, "").Replace(texts[i*997%len(texts)]))
					question := "What did we say about how " + strings.Join(words[:min(len(words), 10)], " ") + "?"
					rig.Contains(b, conversation.Ask(`tool memory action=search query="`+question+`"`), "[OK] memory: Chat on ")
				}
				began = time.Now()
				ask(0)
				b.ReportMetric(time.Since(began).Seconds()*1000, "first-after-start-ms")
				measure(b, 100, func(i int) { ask(i + 1) })
				b.ReportMetric(memory(b, g, "VmRSS"), "MiB")

				member := rig.Open(b, g.AddUser("Bob", chat.Member).Client, nil)
				member.Ask(`tool memory action=save text="the function returns an error"`)
				times := make([]time.Duration, 50)
				for i := range times {
					began = time.Now()
					rig.Contains(b, member.Ask(`tool memory action=search query="Which function returns an error?"`), "the function returns")
					times[i] = time.Since(began)
				}
				b.ReportMetric(percentile(times, 50), "other-user-p50-ms")
			})
		}
	}
}

func memoryEmbedder(b *testing.B) string {
	return modeltest.New(b, modeltest.Forget(), modeltest.Embedder(func(_, text string) ([]float32, error) {
		vector := modeltest.Vector(text)
		return append(vector, vector[:384-len(vector)]...), nil
	})).Config("embed", "openai") + "price_in = 0.0\nprice_out = 0.0\n"
}

// memoryFill makes the texts the owner's transcript, in sittings of 40 messages a day.
func memoryFill(b *testing.B, g *rig.Gateway, texts []string) {
	space, start := filepath.Base(g.Workspace()), time.Now().AddDate(0, 0, -len(texts)/40)
	rig.Must(b, g.DB().Write(b.Context(), func(tx *store.Tx) (err error) {
		for i := 0; i < len(texts) && err == nil; i++ {
			err = tx.Exec(`INSERT INTO log (conversation, space, kind, text, detail, created_at) VALUES ('past', $1, $2, $3, '{}', $4)`,
				space, []string{"user", "assistant"}[i%2], texts[i], start.AddDate(0, 0, i/40).UnixMilli())
		}
		return err
	}))
}

// memoryProse returns n different paragraphs of comments, each of one chunk.
func memoryProse(b *testing.B, n int) (texts []string) {
	seen := map[string]bool{}
	err := filepath.WalkDir(filepath.Join(build.Default.GOROOT, "src"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, _ := os.ReadFile(path) // a few folders are named so too
		var words []string
		for line := range strings.Lines(string(source)) {
			if comment, ok := strings.CutPrefix(strings.TrimSpace(line), "// "); ok {
				words = append(words, strings.Fields(comment)...)
				continue
			}
			text := strings.ToValidUTF8(strings.Join(words, " "), "")
			if len(words) >= 4 && len(text) <= 1000 && !seen[text] {
				if seen[text], texts = true, append(texts, text); len(texts) == n {
					return fs.SkipAll
				}
			}
			words = nil
		}
		return nil
	})
	if len(texts) < n {
		b.Fatal(errors.Join(err, fmt.Errorf("Go's source has only %d paragraphs", len(texts))))
	}
	return texts
}
