// An agent on the official JavaScript SDK. Arguments: port, binding, and whether it streams.
/* global btoa, console, crypto, process */
const express = require("express");
const { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent, Message } = require("@a2a-js/sdk");
const { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } = require("@a2a-js/sdk/server");
const { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } = require("@a2a-js/sdk/server/express");

const [port, binding, streams] = process.argv.slice(2);
const card = AgentCard.fromJSON({
  name: "Outside",
  description: "Shouts.",
  version: "1",
  supportedInterfaces: [{ url: `http://127.0.0.1:${port}/rpc`, protocolBinding: binding, protocolVersion: "1.0" }],
  capabilities: { streaming: streams === "true" },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [],
});

const say = (text) => ({ messageId: crypto.randomUUID(), role: "ROLE_AGENT", parts: [{ text }] });
const status = (bus, ids, state, message) =>
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: { state, message } })));
const held = new Map();

const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const ids = { taskId, contextId };
    const text = userMessage.parts[0].content.value;
    const chunk = (artifactId, part, append) =>
      bus.publish(
        AgentEvent.artifactUpdate(
          TaskArtifactUpdateEvent.fromJSON({ ...ids, append, artifact: { artifactId, parts: [part] } }),
        ),
      );
    if (text === "briefly") {
      bus.publish(AgentEvent.message(Message.fromJSON({ ...say("no task needed"), contextId })));
      return;
    }
    bus.publish(AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } })));
    status(bus, ids, "TASK_STATE_WORKING");
    if (text === "hang") {
      await new Promise((release) => held.set(taskId, { ids, release }));
    } else if (text === "ask") {
      status(bus, ids, "TASK_STATE_INPUT_REQUIRED", say("Shout what?"));
    } else if (text === "fail") {
      status(bus, ids, "TASK_STATE_FAILED", say("out of breath"));
    } else {
      chunk("shout", { text: text.toUpperCase() }, false);
      chunk("shout", { text: "!" }, true);
      chunk("file", { raw: btoa(text), filename: "../said.txt", mediaType: "text/plain" }, false);
      status(bus, ids, "TASK_STATE_COMPLETED");
    }
  },
  async cancelTask(taskId, bus) {
    status(bus, held.get(taskId).ids, "TASK_STATE_CANCELED");
    held.get(taskId).release();
  },
};

const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const serve = binding === "JSONRPC" ? jsonRpcHandler : restHandler;
express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .use((request, response, next) => (request.get("Authorization") === "Bearer sesame" ? next() : response.sendStatus(401)))
  .use("/rpc", serve({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  .listen(Number(port), "127.0.0.1", () => console.log("listening"));
