package memory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/store"
	"claw/internal/store/storetest"
)

func TestWordsAreFoundInAnyFormAndScript(t *testing.T) {
	both(t, func(_ *testing.T, f *fixture) {
		cases := map[string]string{
			"Who was painting?":    "She paints on Sundays",
			"what did I buy":       "Bought a kayak",
			"CAFE zurich":          "Das Café in Zürich",
			"strasse":              "Lange Straße 5",
			"我的护照放在哪里？":            "护照在书房的抽屉里",
			"猫":                    "邻居家的猫很胖",
			"iphone":               "买了iPhone手机",
			"ラーメン":                 "昨日はﾗｰﾒﾝを食べた",
			"서울":                   "서울에서 만나요",
			"กาแฟ":                 "ฉันชอบดื่มกาแฟร้อน",
			"собака":               "Гуляли с собакой",
			"किताब":                "मेरी किताब कहाँ है",
			"4711":                 "locker code: 4711",
			`"drop" OR NEAR(x* ';`: "drop table",
		}
		for _, note := range cases {
			f.save(note)
		}
		for query, note := range cases {
			f.finds(query, note)
		}
		f.finds("zebra")
		f.finds("?! *")
	})
}

func TestNoSearchReturnsAnotherUsersText(t *testing.T) {
	both(t, func(t *testing.T, alice *fixture) {
		bob := alice.member("bob")
		note := alice.save("my locker code is 4711")
		alice.say("chat", time.Now(), "the locker is blue")
		alice.put("uploads/locker.txt", "locker rules")
		if found := alice.search("locker"); len(found) != 3 {
			t.Fatalf("Alice finds %v", found)
		}
		bob.put("memory/own.md", "")
		must(t, os.Symlink(alice.path(notesFile), bob.path("memory/link.md")))
		must(t, os.Symlink(alice.path("uploads"), bob.path("uploads")))
		bob.finds("What is the locker code?")
		if err := bob.forget(note.ID); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("forgetting another's note: %v", err)
		}
		alice.finds("4711", note.Text)
	})
}

func TestRankingKnowsAnswersSpeakersAndDates(t *testing.T) {
	both(t, func(_ *testing.T, f *fixture) {
		may := time.Date(2023, 5, 7, 12, 0, 0, 0, time.Local)
		f.say("chat", may, "Ann: Which dentist do you use?", "Ben: Doctor Okafor.")
		f.say("chat", may.AddDate(0, 1, 0), "Ann: We hiked up Snowdon")
		f.say("chat", may.AddDate(0, 3, 0), "Ben: We hiked up Etna")
		f.say("chat", time.Now().AddDate(0, 0, -400), "Ann: We hiked up Fuji")
		f.finds("dentist", "Ann: Which dentist do you use?", "Ben: Doctor Okafor.")
		f.finds("Where did Ben hike?", "Ben: We hiked up Etna")
		f.finds("Where was the hike in June 2023?", "Ann: We hiked up Snowdon")
		f.finds("What happened on 2023-08-07?", "Ben: We hiked up Etna")
	})
}

func TestOnlyWhatWasSaidIsSearched(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		for _, row := range [][2]string{{"user", `{"speaker":"Zoë"}`}, {"assistant", "{}"}, {"tool", "{}"}, {"summary", "{}"}} {
			f.exec(`INSERT INTO log (conversation, space, kind, text, detail, created_at) VALUES ('c', $1, $2, $3, $4, 86400000)`,
				f.call.Space, row[0], "tea\nof "+row[0], row[1])
		}
		f.say(f.call.Conversation, time.Now(), "Who spoke of tea?")
		f.call.ByModel, f.call.User.Timezone = true, "UTC"
		answer, err := f.answer(t.Context(), &f.call, "Who spoke of tea?")
		if want := "Chat on Fri 1970-01-02:\n#1 [user] Zoë: tea\n  of user\n#2 [assistant] tea\n  of assistant"; answer != want {
			t.Errorf("got %q, %v", answer, err)
		}
	})
}

func TestResultsKeepToTheBudget(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		var messages []string
		for i := range 2*batchSize + 50 {
			messages = append(messages, fmt.Sprintf("parcel %033d", i))
		}
		f.say("chat", time.Now(), messages...)
		found, err := f.Search(t.Context(), Query{Space: f.call.Space, Text: "parcel", Budget: 105})
		if len(found) != 10 || f.count("memory_chunks") != len(messages) {
			t.Errorf("%d results of %d chunks, %v", len(found), f.count("memory_chunks"), err)
		}
	})
}

func TestFilesAreFollowedAsTheyChange(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		f.put("MEMORY.md", "\ufeff# Allergies\r\n\r\n- peanuts\r\n- shellfish\r\n")
		f.put("uploads/deep/Lease.HTML", "<script>tracker()</script><p>The rent is 900.")
		f.put("received/1-1-cars.csv", "make,colour\nVolvo,green")
		f.put("uploads/broken.txt", "\x89PNG\r\n\x1a\n\x00\x00")
		f.put("src/readme.md", "unrelated")
		f.finds("allergy to peanuts", "peanuts", "shellfish")
		f.finds("lease", "The rent is 900.")
		f.finds("volvo", "make,colour\nVolvo,green")
		f.finds("tracker unrelated")
		contains(t, f.statusText(), "Not searched:\n  uploads/broken.txt: it is image/png")

		kept := f.search("peanuts")[0].ID
		f.put("MEMORY.md", "# Allergies\n- kiwi\n- peanuts\n")
		must(t, os.RemoveAll(f.path("uploads")))
		f.finds("kiwi", "kiwi")
		f.finds("shellfish rent")
		if id := f.search("peanuts")[0].ID; id != kept {
			t.Errorf("an unchanged note went from #%d to #%d", kept, id)
		}
	})
}

func TestForgetRemovesOneNoteAndKeepsTheRest(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		f.put(notesFile, "# Home\n\nA paragraph\nabout boilers.\n\n* wifi is `hunter2`\n  - guest: none\n* bins on Monday")
		long := f.save(strings.Repeat("Gardening words. ", 200) + "Tulips.")
		if again := f.save(strings.Repeat("Gardening words. ", 200) + "Tulips.\r\n"); again.ID != long.ID {
			t.Errorf("one note is #%d and #%d", long.ID, again.ID)
		}
		must(t, f.forget(f.search("hunter2")[0].ID))
		must(t, f.forget(f.search("tulip")[0].ID))
		if got := f.file(notesFile); got != "# Home\n\nA paragraph\nabout boilers.\n\n* bins on Monday\n" {
			t.Errorf("the file holds %q", got)
		}
		f.finds("hunter2 guest gardening")
		if notes, err := f.Notes(t.Context(), f.call.Space); len(notes) != 2 || notes[0].Text != "bins on Monday" || notes[0].Label != "Home" {
			t.Errorf("got %v, %v", notes, err)
		}
		f.put("uploads/a.txt", "contract")
		contains(t, fmt.Sprint(f.forget(f.search("contract")[0].ID)), "is part of uploads/a.txt")
	})
}

func TestTheIndexIsDerivedAgainWithoutWhatWasForgotten(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		f.say("a", time.Now(), "my pin is 1234")
		f.say("b", time.Now(), "my bike is red")
		f.save("my door is green")
		must(t, f.forget(f.search("pin")[0].ID))
		f.exec(`DELETE FROM memory_chunks`)
		f.exec(`DELETE FROM memory_files`)
		f = f.restarted()
		f.finds("pin")
		f.finds("bike", "my bike is red")
		f.finds("door", "my door is green")
	})
}

func TestWhatIsRemovedLeavesTheDatabaseFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db, err := store.Open(t.Context(), "", filepath.Join(dir, "claw.db"))
	must(t, err)
	defer db.Close()
	f := newFixture(t, db)
	onDisk := func(word string) (text, index bool) {
		var all string
		for _, name := range []string{"claw.db", "claw.db-wal"} {
			content, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			all += string(content)
		}
		// The full-text index lowers the case, and shares a token's first letters with the one before.
		return strings.Contains(all, word), strings.Contains(all, strings.ToLower(token(f.call.Space, word, 1))[4:])
	}
	f.say("kept", time.Now(), "other words")
	f.say("cleared", time.Now(), "quokka")
	f.put("uploads/a.txt", "axolotl")
	note := f.save("narwhal")
	for word, remove := range map[string]func(){
		"narwhal": func() { must(t, f.forget(note.ID)) },
		"axolotl": func() { must(t, os.Remove(f.path("uploads/a.txt"))); f.finds("axolotl") },
		"quokka":  func() { f.exec(`DELETE FROM log WHERE conversation = 'cleared'`); must(t, db.Scrub(t.Context())) },
	} {
		f.finds(word, word)
		if text, index := onDisk(word); !text || !index {
			t.Fatalf("%s is not on disk to begin with", word)
		}
		remove()
		if text, index := onDisk(word); text || index {
			t.Errorf("%s is still on disk: text %v, index %v", word, text, index)
		}
		f.finds(word)
	}
}

func TestAMessageThatCommitsLateIsFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, storetest.OpenURL(t, storetest.PostgresURL(t)))
	must(t, f.DB.Write(t.Context(), func(tx *store.Tx) error {
		err := tx.Exec(`INSERT INTO log (conversation, space, kind, text, detail, created_at) VALUES ('a', $1, 'user', 'slow', '{}', 1)`, f.call.Space)
		f.say("b", time.Now(), "quick")
		f.finds("quick", "quick")
		return err
	}))
	f.finds("slow", "slow")
}

func TestGatewaysAtOnceLoseAndDoubleNothing(t *testing.T) {
	both(t, func(t *testing.T, f *fixture) {
		var gateways sync.WaitGroup
		for g := range 3 {
			gateways.Go(func() {
				own := f.restarted()
				for i := range 8 {
					word := fmt.Sprintf("w%dx%d", g, i)
					own.say(word, time.Now(), "said"+word)
					own.save(word)
					own.finds(word, word)
				}
			})
		}
		gateways.Wait()
		if lines, chunks := strings.Count(f.file(notesFile), "\n"), f.count("memory_chunks"); lines != 24 || chunks != 48 {
			t.Errorf("%d notes, %d chunks", lines, chunks)
		}
	})
}

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, storetest.Open(t))
	for args, want := range map[toolArgs]string{
		{Action: "search"}: "the query is empty",
		{Action: "search", Query: strings.Repeat("a", maxQuery+1)}: "at most 4000 bytes",
		{Action: "save", Text: " \x00"}:                            "the note is empty",
		{Action: "save", Text: strings.Repeat("a", maxNote+1)}:     "at most 16 KiB",
		{Action: "forget", Query: "all"}:                           "needs the id",
		{Action: "forget", ID: "#7"}:                               "memory 7: not found",
	} {
		_, err := f.tool(t.Context(), &f.call, args)
		contains(t, fmt.Sprint(err), want)
	}
}

func TestNotesInAnotherEncodingAreNamedAndLeftWhole(t *testing.T) {
	t.Parallel()
	const latin = "- Jos\xe9 likes tea\n"
	f := newFixture(t, storetest.Open(t))
	f.put(notesFile, latin)
	_, err := f.Save(t.Context(), f.call.Space, "more")
	if f.file(notesFile) != latin {
		t.Fatalf("the file now holds %q", f.file(notesFile))
	}
	contains(t, fmt.Sprint(err), "not in UTF-8")
	contains(t, f.statusText(), notesFile+": it is not in UTF-8")
}
