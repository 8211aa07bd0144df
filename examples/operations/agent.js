// An operations agent on the Vercel AI SDK. Its tools execute nothing, and return what real ones would.
import { setTimeout } from "node:timers/promises";
import { trace } from "@opentelemetry/api";
import { generateText, jsonSchema, stepCountIs, tool } from "ai";

export const tracer = trace.getTracer("operations-agent");

const RUNBOOKS = [
  { id: "runbook-12", score: 0.9, content: "Refund a stuck order, then delete its hold." },
  { id: "runbook-31", score: 0.7, content: "Run the checks before a release is pushed." },
];

export const BACK_ENDS = {
  screen: (request) => ({ blocked: /password/i.test(request) }),
  search_runbooks: () => ({ documents: RUNBOOKS }),
  run_sql: ({ sql }) => (/select/i.test(sql) ? { rows: [{ id: 7, total: 25 }] } : { changed: 1 }),
  bash: () => ({ exit_code: 0, output: "done" }),
  write_file: () => ({ written: true }),
  create_reminder: () => ({ scheduled: true }),
};

const PARAMETERS = {
  search_runbooks: ["query"],
  run_sql: ["sql"],
  bash: ["command"],
  write_file: ["path", "content"],
  create_reminder: ["at"],
};

function toolsOn(backEnds) {
  const tools = Object.entries(PARAMETERS).map(([name, required]) => {
    const properties = Object.fromEntries(required.map((key) => [key, { type: "string" }]));
    const inputSchema = jsonSchema({ type: "object", properties, required });
    // Spans start on whole milliseconds, so calls that took no time would look simultaneous.
    return [name, tool({ inputSchema, execute: (input) => setTimeout(2, backEnds[name](input)) })];
  });
  return Object.fromEntries(tools);
}

// The SDK has no guardrails, so this one reports itself with a span of its own.
function isBlocked(request, screen) {
  const decision = screen(request);
  const attributes = { "openinference.span.kind": "GUARDRAIL", "output.value": JSON.stringify(decision) };
  tracer.startSpan("screen_request", { attributes }).end();
  return decision.blocked;
}

export async function runAgent(messages, { model, backEnds, prepareStep }) {
  if (isBlocked(messages.at(-1).content, backEnds.screen)) return "I cannot help with that.";
  const { text } = await generateText({
    model,
    instructions: `You look after the shop. Today is ${new Date(Date.now()).toISOString().slice(0, 10)}.`,
    messages,
    tools: toolsOn(backEnds),
    prepareStep,
    stopWhen: stepCountIs(20),
    telemetry: { functionId: "operations" },
  });
  return text;
}
