// A scripted support agent, traced with nothing but the stock OpenTelemetry API.
import { setTimeout } from "node:timers/promises";
import { trace } from "@opentelemetry/api";

export const tracer = trace.getTracer("support-agent");

// This SDK starts spans on whole milliseconds, so calls that took no time would look simultaneous.
async function call(name, attributes) {
  const span = tracer.startSpan(name, { attributes });
  await setTimeout(5);
  span.end();
}

function askModel() {
  const attributes = { "gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted" };
  return call("chat scripted", attributes);
}

function callTool(name, args) {
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": name,
    "gen_ai.tool.call.arguments": JSON.stringify(args),
  };
  return call(`execute_tool ${name}`, attributes);
}

export function runAgent(order, tools) {
  const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support" };
  return tracer.startActiveSpan("invoke_agent support", { attributes }, async (span) => {
    try {
      for (const tool of tools) {
        await askModel();
        await callTool(tool, { order });
      }
      await askModel();
      span.setAttribute("dprov.run.answer", `Order ${order} is settled.`);
    } finally {
      span.end();
    }
  });
}
