package e2e

import (
	"fmt"
	"slices"
)

func sessionExamples() []example {
	const status = `Claw Agent v<word>
Uptime: <text>

Session Status
  Messages: %d
  Tokens: <n> / 200,000 (<n>%%)
  Compactions: %d

Compaction Health
  LLM: available

Skills: <n> total, <n> eligible`
	return []example{
		{line: "status", shape: fmt.Sprintf(status, 0, 0)},
		{line: "channels", shape: "Active channels (<n>): <text>tcp<text>"},
		{line: "/help", shape: "Claw Commands:<lines>\n  /btw QUESTION - <text><lines>\n  /verify CODE - <text>\n\nAnything else goes to the agent."},
		{line: "What is edge AI?", shape: "echo: What is edge AI?"},
		{line: "/status", shape: fmt.Sprintf(status, 2, 0)},
		{line: "/cleartool", shape: "Deleted 0 tool messages."},
		{line: "/compact", shape: "Compaction completed!\n  Tokens before: <n>\n  Tokens after: <n>\n  Summary source: LLM"},
		{line: "/status", shape: fmt.Sprintf(status, 0, 1)},
		{line: "/stop", shape: "Stopped all agent tasks for user Alice"},
		{line: "/clear", shape: "Session cleared."},
		{line: "/reset", shape: "Session cleared."},
		{line: "/status", shape: fmt.Sprintf(status, 0, 0)},
		{"/skills", `Skills (<n> eligible of <n>)

Eligible:<lines>
  🌤️ weather - Get current weather and forecasts

Flagged (1):
  ⚠️ suspicious-skill - Security flag: env_file
    If you have read it and trust it, set trust = "<word>" under [skills.suspicious-skill].`, "tools:skills"},
		{"/heartbeat", "Heartbeat done: nothing needs your attention.", "agent:heartbeat"},
	}
}

func providerExamples() []example {
	const providers = "LLM Provider Status\n\nclaude: %s\nollama-qwen: healthy\nollama-embed: healthy"
	const embeddings = "Embeddings Status\n\nSession transcripts: 0 chunks\nMemory files: 0 chunks\n\nModel: nomic-embed-text\nProvider: ollama"
	return []example{
		{"/embeddings", embeddings, "tools:memory"},
		{"/embeddings status", embeddings, "tools:memory"},
		{"/embeddings rebuild", "Rebuilding the embeddings of <n> chunks in the background. Search keeps working; /embeddings shows the progress.", "embeddings:rebuild"},
		{"/llm", fmt.Sprintf(providers, "healthy"), "llm:status"},
		{line: "too much", shape: "echo: too much"},
		{"/llm status", fmt.Sprintf(providers, "cooldown (rate_limit), retry in <n>m<n>s"), "llm:status"},
		{"/llm reset", "All provider cooldowns cleared.", "llm:reset"},
		{"/llm", fmt.Sprintf(providers, "healthy"), "llm:status"},
	}
}

func hassExamples() []example {
	const status = "Home Assistant Status\n  State: connected\n  Version: <word>\n  Uptime: <word>\n  Endpoint: http://127.0.0.1:<n>\n  Reconnects: 0\n  Subscriptions: 0"
	const subscription = "1: sensor.room to any state, cooldown 60s"
	return []example{
		{"/hass", status, "tools:hass"},
		{"/hass debug", status + "\n  Events received: 0\n  Run by this gateway: 0", "tools:hass"},
		{"/hass info", "Home Assistant Entities\n  Total: 1\n  By domain: sensor 1", "tools:hass"},
		{"/hass subs", "No subscriptions.", "tools:hass"},
		{line: "tool hass action=subscribe entity=sensor.room", shape: "[OK] hass: Subscribed. " + subscription},
		{"/hass subs", "Subscriptions (1):\n  " + subscription, "tools:hass"},
	}
}

func a2aExamples() []example {
	const task = "A2A Task\nPeer: wsl\nTaskID: "
	const summary = "\nState: completed\nResumable: no\nOutput: echo: Summarize the current logs."
	const open = "A2A Tasks\n<asking> - input-required [outbound] peer=wsl resumable=yes"
	return needing("a2a:use", []example{
		{line: "/a2a status", shape: "A2A Status\nState: running\nReady: yes\nTransport: libp2p\nPeerID: <self=word><lines>\nPeers: 1 trusted, <n> connected, 0 discovered\nTasks: 0"},
		{line: "/a2a pair", shape: "A2A Pairing Payload\nPeerID: <self>\nAddr: /ip4/127.0.0.1/<word>/p2p/<self><lines>\nPayload: claw1<word>\nOn the other gateway, run /a2a trust ALIAS PAYLOAD."},
		{line: "/a2a ping wsl", shape: "A2A ping <wsl>: pong (<word>s)"},
		{line: "/a2a peers connected", shape: "A2A Peers\nwsl - connected-authorized (user=a2a:wsl)"},
		{line: "/a2a peers discovered list", shape: "A2A Peers\nNone."},
		{line: "/a2a submit wsl Summarize the current logs.", shape: task + "<done=task>" + summary},
		{line: "/a2a resume wsl <done>", shape: task + "<done>" + summary},
		{line: "/a2a submit wsl Which day? [INPUT_REQUIRED]", shape: task + "<asking=task>\nState: input-required\nResumable: yes\nAnswer with: /a2a resume wsl <task> MESSAGE\nOutput: echo: Which day?"},
		{line: "/a2a tasks active", shape: open},
		{line: "/a2a tasks resumable peer wsl", shape: open},
		{line: "/a2a cancel wsl <asking>", shape: task + "<asking>\nState: cancelled\nResumable: no\nOutput: echo: Which day?"},
		{line: "/a2a tasks all", shape: "A2A Tasks\n<asking> - cancelled [outbound] peer=wsl resumable=no\n<done> - completed [outbound] peer=wsl resumable=no"},
	})
}

func acpExamples() []example {
	const opus, closed = "claude-4.6-opus-high-thinking", "ACP session closed. Messages go to Claw."
	const detached = "Detached from cursor. Messages go to Claw; /acp attach takes the session up again."
	session := func(id, driver, folder, mode, model string) string {
		return fmt.Sprintf("\n  Session: %s\n  Driver: %s\n  Folder: %s\n  Mode: %s\n  Model: %s\n  State: idle", id, driver, folder, mode, model)
	}
	// Without a sandbox, a last line says so.
	attached := func(driver string) string {
		return "Attached to " + driver + ". Messages here go to it until /acp detach."
	}
	return needing("acp:control", []example{
		{line: "/btw what file are you editing right now?", shape: "No coding agent is attached to this chat. Attach one first: /acp attach [driver] [--cwd /path]"},
		{line: "/acp attach", shape: attached("grok") + session("<word>", "grok", "<text>", "build", "auto") + "<lines>"},
		{line: "/acp close", shape: closed},
		{line: "/acp attach grok --cwd <project>", shape: attached("grok") + session("<word>", "grok", "<project>", "build", "auto") + "<lines>"},
		{line: "/acp close", shape: closed},
		{line: "/acp attach cursor --cwd <project> --mode agent", shape: attached("cursor") + session("<session=word>", "cursor", "<project>", "build", "composer-2.5-fast") + "<lines>"},
		{line: "/acp mode plan", shape: "Mode: plan"},
		{line: "/acp model list", shape: "ACP Models\n* composer-2.5-fast\n  auto\n  " + opus},
		{line: "/acp model " + opus, shape: "Model: " + opus},
		{line: "/acp status", shape: "ACP Session" + session("<session>", "cursor", "<project>", "plan", opus)},
		{line: "/btw what file are you editing right now?", shape: "agent heard: A quick side question.<text><lines>\nwhat file are you editing right now?"},
		{line: "/acp btw why did you pick that approach?", shape: "agent heard: A quick side question.<text><lines>\nwhy did you pick that approach?"},
		{line: "/acp cancel", shape: "cursor is not working on anything."},
		{
			line:  "/acp steer Review the current branch and summarize the next safe step.",
			shape: "agent heard: Review the current branch and summarize the next safe step.\n\n(Detached: messages go to Claw. /acp attach takes the session up again.)",
		},
		{
			line:  "/acp steer --stay-attached Ask Cursor to keep the session open for one more turn.",
			shape: "agent heard: Ask Cursor to keep the session open for one more turn.",
		},
		{line: "/acp detach", shape: detached},
		{line: "/acp attach cursor --session <session>", shape: attached("cursor") + session("<session>", "cursor", "<project>", "plan", opus) + "<lines>"},
		{line: "/acp close", shape: closed},
	})
}

// inviteExamples end with a code, for Ann to verify before deviceExamples.
func inviteExamples() []example {
	return []example{
		{line: "pair", shape: "Pairing code: <code> (valid 5 minutes)\n  The device that verifies it signs in as you. For someone else, the owner uses /invite NAME."},
		{line: "verify 9999999", shape: "Pairing failed: Invalid or expired code"},
		{"/invite Ann", "Invitation code: <invitation=code> (valid 5 minutes)\n  Ann becomes a member by sending: verify <code>", "security:invite"},
	}
}

func deviceExamples() []example {
	const ann = "\n  <ann> | paired: <minute> | seen: <minute> | %s | Ann (member)"
	return []example{
		{"devices", "Paired Devices (<n>):<lines>" + fmt.Sprintf(ann, "TCP") + "<lines>", "security:devices"},
		{"devices label <ann> My Laptop", "Device <ann> is now labelled: My Laptop", "security:devices"},
		{"unpair <ann>", "Device unpaired: <ann>-<word>\n  Was paired since: <second> UTC", "security:unpair"},
		{"unpair zzz", "Unpair failed: No device found matching prefix 'zzz'", "security:unpair"},
	}
}

// lastExamples may have the alert itself before, between or after their answers.
func lastExamples() []example {
	return []example{
		{line: `tool notify message="Temperature critical" priority=high`, shape: "<any>[OK] notify: Event published: system/alert<any>"},
		{line: "exit", shape: "<any>Goodbye!<any>"},
	}
}

func needing(permission string, examples []example) []example {
	for i := range examples {
		examples[i].needs = permission
	}
	return examples
}

// featureExamples is all but those about devices. Each part leaves the next what it expects.
func featureExamples() []example {
	return slices.Concat(providerExamples(), []example{{line: "/clear", shape: "Session cleared."}}, sessionExamples(), hassExamples(), a2aExamples(), acpExamples())
}
