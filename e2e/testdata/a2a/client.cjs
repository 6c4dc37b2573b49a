// Gives tasks to an agent with the official JavaScript SDK. Arguments: its URL and a token.
/* global btoa, console, crypto, process */
const assert = require("node:assert/strict");
const { SendMessageRequest, ListTasksRequest, TaskState } = require("@a2a-js/sdk");
const { ClientFactory } = require("@a2a-js/sdk/client");

const [url, token] = process.argv.slice(2);
const options = { serviceParameters: { Authorization: `Bearer ${token}` } };
const request = (parts, message, configuration) =>
  SendMessageRequest.fromJSON({
    message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts, ...message },
    configuration,
  });
const textOf = (holder) => holder.parts.map((part) => part.content.value).join("");

async function main() {
  const client = await new ClientFactory().createFromUrl(url);
  await assert.rejects(client.sendMessage(request([{ text: "no token" }])));

  const done = await client.sendMessage(request([{ text: "hello" }, { raw: btoa("hi"), filename: "a.txt" }]), options);
  assert.equal(done.status.state, TaskState.TASK_STATE_COMPLETED);
  assert.equal(textOf(done.artifacts[0]), "echo: hello");
  assert.deepEqual((await client.getTask({ id: done.id }, options)).artifacts, done.artifacts);

  let streamed = "";
  let last;
  for await (const { payload } of client.sendMessageStream(request([{ text: "one two three" }]), options)) {
    if (payload.$case === "artifactUpdate") streamed += textOf(payload.value.artifact);
    last = payload.value;
  }
  assert.equal(streamed, "echo: one two three");
  assert.equal(last.status.state, TaskState.TASK_STATE_COMPLETED);

  const asking = await client.sendMessage(request([{ text: "When? [INPUT_REQUIRED]" }]), options);
  assert.equal(asking.status.state, TaskState.TASK_STATE_INPUT_REQUIRED);
  assert.equal(textOf(asking.status.message), "echo: When?");
  const answered = await client.sendMessage(request([{ text: "now" }], { taskId: asking.id }), options);
  assert.equal(textOf(answered.artifacts[0]), "echo: now");

  const hung = await client.sendMessage(request([{ text: "hang" }], {}, { returnImmediately: true }), options);
  assert.equal((await client.cancelTask({ id: hung.id }, options)).status.state, TaskState.TASK_STATE_CANCELED);
  assert.equal((await client.listTasks(ListTasksRequest.fromJSON({}), options)).totalSize, 4);
  await assert.rejects(client.getTask({ id: "absent" }, options), /not found/i);
  console.log("all is well");
}

main();
