package cli

// commands declares the command line. See runner for the tags.
type commands struct {
	Chat     chatCommand     `cmd:"" default:"" help:"Chat on this terminal, starting the gateway if need be (the default)."`
	Serve    serveCommand    `cmd:"" help:"Run the gateway without a console."`
	Send     sendCommand     `cmd:"" group:"Messaging" help:"Send one message and print the events of its answer as NDJSON."`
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

	Skills     skillsCommand     `cmd:"" help:"Add, list and remove skills."`
	WhatsApp   whatsappCommand   `cmd:"" name:"whatsapp" help:"Link the gateway to a WhatsApp account."`
	Web        webCommand        `cmd:"" help:"Print a link that signs a browser in to the web page."`
	Migrate    migrateCommand    `cmd:"" help:"Copy this home's SQLite database into PostgreSQL."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
	Completion completionCommand `cmd:"" help:"Print the completion script for bash, zsh or fish."`
}
