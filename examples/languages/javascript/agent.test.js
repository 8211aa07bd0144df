// Each test case is a run with a context of its own, so the gate pairs it with its own golden.
//
//   dprov run --cases cases.jsonl --loop -- node agent.test.js [--skip-verify]
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { NodeSDK } from "@opentelemetry/sdk-node";
import { runAgent, tracer } from "./agent.js";

// The SDK takes its exporter and endpoint from the environment. Node does not flush at exit.
const sdk = new NodeSDK();
sdk.start();
after(() => sdk.shutdown());

// `root` starts a new trace. The agent needs no change: its spans nest under this one.
function tracedTest(name, body) {
  const options = { root: true, attributes: { "dprov.context.id": name } };
  test(name, () =>
    tracer.startActiveSpan(`test ${name}`, options, async (span) => {
      try {
        await body();
      } finally {
        span.end();
      }
    }));
}

const tools = process.argv.includes("--skip-verify") ? ["search", "decide"] : ["search", "verify", "decide"];

// With --loop, dprov names a file of the rows that it wants, and applies their checks to the runs.
const file = process.env.DPROV_CASES ?? new URL("cases.jsonl", import.meta.url);
for (const line of readFileSync(file, "utf8").trim().split("\n")) {
  const row = JSON.parse(line);
  tracedTest(row.id, () => runAgent(row.order, tools));
}
