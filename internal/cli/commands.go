package cli

import (
	"reflect"
	"slices"
	"strings"
)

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
	Complete   completeCommand   `cmd:"" name:"__complete" hidden:"" passthrough:""`
}

// grammar returns what to parse a command line with, and the line without its aliases.
// A line that names a command gets that one alone, since reading all their declarations takes 2 ms.
func grammar(args []string) (any, []string) {
	name := "chat"
	if args = slices.Clone(args); len(args) > 0 {
		switch args[0] {
		case "--connect", "--version":
			args[0] = args[0][2:]
		case "help":
			args = append(args[1:], "--help")
		case "send":
			for i, arg := range args {
				if flag, _, _ := strings.Cut(arg, "="); strings.HasPrefix(flag, "-") && strings.ContainsAny(flag, " \n") {
					args[i] = " " + arg // no flag, but a message such as "- milk", which is trimmed again
				}
			}
		}
		name = args[0]
	}
	field, ok := reflect.TypeFor[commands]().FieldByNameFunc(func(field string) bool { return strings.ToLower(field) == name })
	if !ok || field.Anonymous {
		return new(commands), args
	}
	return reflect.New(reflect.StructOf([]reflect.StructField{{Name: field.Name, Type: field.Type, Tag: field.Tag}})).Interface(), args
}
