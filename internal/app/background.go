package app

import (
	"context"

	"claw/internal/feature/heartbeat"
	"claw/internal/feature/schedule"
	"claw/internal/feature/task"
	"claw/internal/job"
)

func (a *App) wireBackground(context.Context) error {
	jobs := job.NewRunner(a.Gateway, a.Agent.Discard)
	jobs.Alert = a.Notify.Alert
	tasks, scheduler, heart := task.New(jobs), schedule.New(jobs, a.Approval.Confirm), heartbeat.New(jobs, a.Config.Heartbeat)
	a.Directory.Rezoned = scheduler.Rezone
	a.Actions.Add(append(scheduler.Actions(), tasks.Action(), heart.Action())...)
	tasks.Serve(a.Server)
	scheduler.Serve(a.Server)
	a.run(scheduler.Run)
	a.run(heart.Run)
	return nil
}
