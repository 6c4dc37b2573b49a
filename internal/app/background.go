package app

import (
	"context"

	"claw/internal/action"
	"claw/internal/feature/approval"
	"claw/internal/feature/hass"
	"claw/internal/feature/heartbeat"
	"claw/internal/feature/schedule"
	"claw/internal/feature/task"
	"claw/internal/job"
)

func (a *App) wireBackground(context.Context) error {
	jobs := job.NewRunner(a.Gateway, a.Agent.Discard)
	jobs.Alert = a.Notify.Alert
	a.Gateway.Use(jobs.Witness("a2a"))
	tasks, scheduler, heart := task.New(jobs), schedule.New(jobs, a.Approval.Confirm), heartbeat.New(jobs, a.Config.Heartbeat)
	a.Directory.Rezoned = scheduler.Rezone
	a.Actions.Add(append(scheduler.Actions(), tasks.Action(), heart.Action())...)
	home := hass.New(jobs, a.Config.Hass, func(ctx context.Context, call *action.Call, question string) error {
		_, err := a.Approval.Ask(ctx, call, approval.Question{Text: question, UserID: a.Directory.OwnerID()})
		return err
	})
	a.Actions.Add(home.Actions()...)
	a.run(home.Run)
	tasks.Serve(a.Server)
	scheduler.Serve(a.Server)
	a.run(scheduler.Run)
	a.run(heart.Run)
	return nil
}
