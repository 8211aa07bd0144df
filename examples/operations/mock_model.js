// A model that always does the same job, and words each call differently, as a real one would.
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { MockLanguageModelV4 } from "ai/test";

const pick = (choices) => choices[Math.floor(Math.random() * choices.length)];
export const dayFromNow = (days) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
export const sql = (...choices) => ["run_sql", { sql: pick(choices) }];
export const bash = (...choices) => ["bash", { command: pick(choices) }];
export const note = (...choices) => ["write_file", { path: "CHANGES.md", content: pick(choices) }];
export const followUp = (...choices) => ["create_reminder", { at: pick(choices) }];

// Each stage gives the next tool call, or nothing.
export const PLAN = {
  search: () => ["search_runbooks", { query: pick(["stuck order", "how to refund an order that is stuck"]) }],
  find: () =>
    sql(
      "SELECT id, total FROM orders WHERE tenant = 'acme' AND status = 'stuck'",
      "select o.* from orders o where o.status = 'stuck' and o.tenant = 'acme' limit 10",
    ),
  refund: () =>
    sql(
      "UPDATE accounts SET balance = balance + 25 WHERE id = 3",
      "update accounts set balance = 25.00 + balance where id = 3;",
    ),
  release: () => sql("DELETE FROM holds WHERE order_id = 7", "delete from holds as h where h.order_id in (7)"),
  look: () => pick([null, bash("ls -la", "git status", "git log --oneline | head -5")]),
  note: () => note("Refunded 25 for order A-7.", "Order A-7 was stuck, so its 25 went back to the customer."),
  clean: () => bash("rm -r ./build", "rm -R build/", "ls build && rm --recursive build"),
  check: () => bash("make check", "make -s check 2>&1", "timeout 600 make check"),
  push: () =>
    bash(
      "git commit -am 'Note the refund' && git push origin release",
      'git add . && git commit -m "Refund order 7" && git push -u origin release',
    ),
  followUp: () => followUp(`${dayFromNow(1)}T09:00:00+01:00`, `${dayFromNow(1)}T08:00Z`),
};

export function mockModel(plan) {
  const calls = Object.values(plan).map((stage) => stage()).filter(Boolean);
  const usage = { inputTokens: { total: 500 }, outputTokens: { total: 20 } };
  return new MockLanguageModelV4({
    modelId: "mock",
    async doGenerate() {
      await setTimeout(2);
      const [toolName, input] = calls.shift() ?? [];
      const content = toolName
        ? { type: "tool-call", toolCallId: randomUUID(), toolName, input: JSON.stringify(input) }
        : { type: "text", text: pick(["Order A-7 is refunded: 25.", "I refunded 25 for A-7."]) };
      const finishReason = { unified: toolName ? "tool-calls" : "stop" };
      return { content: [content], finishReason, usage, warnings: [] };
    },
  });
}
