package cli

type clientCommands struct {
	Connect  connectCommand  `cmd:"" group:"Messaging" help:"Keep a chat open: JSON lines in, events out (also claw --connect)."`
	Sessions sessionsCommand `cmd:"" group:"Messaging" help:"List the sessions that this computer has used."`

	Login  loginCommand  `cmd:"" group:"Identity" help:"Sign in to a gateway, by a yes from a paired chat."`
	Logout logoutCommand `cmd:"" group:"Identity" help:"Revoke and delete the credentials, and forget the sessions."`
	Whoami whoamiCommand `cmd:"" group:"Identity" help:"Print your profile."`
	Doctor doctorCommand `cmd:"" group:"Identity" help:"Check the credentials, the network and the gateway."`

	Balance   balanceCommand   `cmd:"" group:"Account" help:"Print your credits and plan."`
	Model     modelCommand     `cmd:"" group:"Account" help:"Show or change your model and other preferences."`
	Roles     rolesCommand     `cmd:"" group:"Account" help:"List your roles, and those that you follow."`
	Schedules schedulesCommand `cmd:"" group:"Account" help:"List your schedules."`
	Tasks     tasksCommand     `cmd:"" group:"Account" help:"List your tasks."`
	Activity  activityCommand  `cmd:"" group:"Account" help:"Read or watch the activity feed."`

	Upload   uploadCommand   `cmd:"" group:"Files" help:"Give the agent a file of up to 20 MB."`
	Download downloadCommand `cmd:"" group:"Files" help:"Save a file by its id."`
	Files    filesCommand    `cmd:"" group:"Files" help:"List or delete your files."`
	Storage  storageCommand  `cmd:"" group:"Files" help:"Print how much of your storage is used."`

	Users   usersCommand   `cmd:"" group:"Owner" help:"List, invite and remove users, and set their plans and credits."`
	Backup  backupCommand  `cmd:"" group:"Owner" help:"Write the database and all files to one archive."`
	Restore restoreCommand `cmd:"" group:"Owner" help:"Go back to a backup."`
	Service serviceCommand `cmd:"" group:"Owner" help:"Have systemd or launchd run the gateway."`

	Completion completionCommand `cmd:"" help:"Print the completion script for bash, zsh or fish."`
}
