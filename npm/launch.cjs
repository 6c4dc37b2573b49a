// Runs claw where the native program has not taken the launcher's place: on Windows,
// in a checkout, and once after an installation that ran no scripts.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { install } = require("./install.cjs");

const claw = spawn(install(), process.argv.slice(2), { stdio: "inherit" });

// The terminal sends Ctrl-C to both, and claw takes a second signal for an order to end at once.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => claw.kill("SIGTERM"));
claw.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : (code ?? 1)));
