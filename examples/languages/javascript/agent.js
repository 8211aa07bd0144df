// A scripted support agent, traced with nothing but the stock OpenTelemetry API.
import { trace } from "@opentelemetry/api";

export const tracer = trace.getTracer("support-agent");

async function askModel() {
  const attributes = { "gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted" };
  tracer.startSpan("chat scripted", { attributes }).end();
}

async function callTool(name, args) {
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": name,
    "gen_ai.tool.call.arguments": JSON.stringify(args),
  };
  tracer.startSpan(`execute_tool ${name}`, { attributes }).end();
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
    } finally {
      span.end();
    }
  });
}
