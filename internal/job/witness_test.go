package job_test

import (
	"context"
	"testing"
	"testing/synctest"

	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/job/jobtest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func TestAPeersTurnIsOneTaskOfTheOwnersAcrossARestartAndCanBeStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := jobtest.New(t, storetest.Open(t), func(ctx context.Context, _ *gateway.Turn) (chat.Reply, error) {
			<-ctx.Done()
			return chat.Reply{}, ctx.Err()
		})
		wire := func(jobs *job.Runner) func(context.Context) {
			jobs.Use(jobs.Witness("a2a"))
			return func(context.Context) {}
		}
		w.Start(wire)
		peer, owner := w.User("peer", chat.Guest, ""), w.Jobs.Directory.OwnerID()
		w.Must(w.DB.Write(t.Context(), func(tx *store.Tx) error {
			_, err := w.Jobs.Submit(tx, peer.User.ID, chat.Message{From: peer.Message.From, Sender: chat.Sender{Name: "bob"}, Text: "ponder", Purpose: "a2a"})
			return err
		}))
		want := func(status string) {
			t.Helper()
			synctest.Wait()
			tasks, err := w.Jobs.List(w.DB.Read(t.Context()), job.Filter{UserID: owner, Actions: []string{job.Received}, Top: true, Limit: 10})
			if err != nil || len(tasks) != 1 || tasks[0].Status != status || tasks[0].Title != "bob: ponder" {
				t.Fatalf("got %+v, %v", tasks, err)
			}
		}
		want(job.Running)
		w.Stop()
		w.Start(wire)
		want(job.Running)
		w.Must(w.Jobs.Halt(t.Context(), owner, 1))
		want(job.Failed)
	})
}
