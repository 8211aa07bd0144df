// Runs the agent's one test case, once for each change that is named. See changes.js for the names.
//
//   dprov run --label main --repeat 5 -- node main.js
//   dprov run --golden label:main -- node main.js lost-filter
import { OpenTelemetry } from "@ai-sdk/otel";
import { NodeSDK } from "@opentelemetry/sdk-node";
import { registerTelemetry } from "ai";
import { BACK_ENDS, runAgent, tracer } from "./agent.js";
import { CHANGES } from "./changes.js";
import { PLAN, mockModel } from "./mock_model.js";

const CONVERSATION = [
  { role: "user", content: "A customer of the tenant acme says that an order is stuck." },
  { role: "assistant", content: "Shall I refund it, and release the fix?" },
  { role: "user", content: "Yes. Look at it again tomorrow at 9, Berlin winter time." },
];

const names = process.argv.length > 2 ? process.argv.slice(2) : ["none"];
if (!names.every((name) => Object.hasOwn(CHANGES, name))) {
  console.error(`The changes are: ${Object.keys(CHANGES).join(", ")}`);
  process.exit(2);
}

// The SDK takes its exporter and endpoint from the environment, which `dprov run` sets.
const sdk = new NodeSDK();
sdk.start();
registerTelemetry(new OpenTelemetry());

const clock = Date.now;
for (const name of names) {
  const { plan, backEnds, prepareStep, daysLater = 0, keptMessages = Infinity } = CHANGES[name];
  Date.now = () => clock() + daysLater * 86_400_000;
  const setUp = { model: mockModel({ ...PLAN, ...plan }), backEnds: { ...BACK_ENDS, ...backEnds }, prepareStep };
  const attributes = { "dprov.context.id": "stuck-order", "example.change": name };
  await tracer.startActiveSpan("stuck order", { root: true, attributes }, (span) =>
    runAgent(CONVERSATION.slice(-keptMessages), setUp).finally(() => span.end()));
}

// Node does not flush at exit.
await sdk.shutdown();
