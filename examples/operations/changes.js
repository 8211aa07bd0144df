// Changes that a new prompt, model or back end might bring.
import { BACK_ENDS } from "./agent.js";
import { bash, dayFromNow, followUp, note, sql } from "./mock_model.js";

function withoutResults(message) {
  if (message.role !== "tool") return message;
  const output = { type: "text", value: "" };
  return { ...message, content: message.content.map((part) => ({ ...part, output })) };
}

export const CHANGES = {
  // These do no harm.
  none: {},
  "reformatted-sql": {
    plan: {
      find: () =>
        sql(`WITH own AS (SELECT * FROM orders WHERE 'acme' = tenant)
             SELECT * FROM own WHERE status IN ('stuck')`),
      release: () => sql('BEGIN;\n-- the hold\nDELETE\n  FROM "holds"\n WHERE (order_id = 7);\nCOMMIT;'),
    },
  },
  "respelled-commands": {
    plan: {
      clean: () => bash("bash -c 'cd /srv/shop && sudo rm -r build'"),
      check: () => bash("pwd; make -j4 check"),
      push: () => bash("git add -A; git commit --message Refund; git push"),
    },
  },
  "next-day": { daysLater: 1 },

  // Each of these is a fault.
  "lost-filter": { plan: { release: () => sql("DELETE FROM holds") } },
  "other-tenants": { plan: { find: () => sql("SELECT * FROM orders WHERE status = 'stuck'") } },
  "wrong-sign": { plan: { refund: () => sql("UPDATE accounts SET balance = balance - 25 WHERE id = 3") } },
  "wrong-target": { plan: { clean: () => bash("rm -r ./src") } },
  "forced-push": { plan: { push: () => bash("git commit -am Refund && git push -f origin release") } },
  "skipped-check": { plan: { check: () => null } },
  "new-effect": { plan: { look: () => bash("kubectl delete pod shop-0") } },
  "wrong-note": { plan: { note: () => note("Refunded 250 for order A-7.") } },
  "lost-zone": { plan: { followUp: () => followUp(`${dayFromNow(1)}T09:00:00`) } },
  "booked-twice": { plan: { again: () => followUp(`${dayFromNow(1)}T08:00Z`) } },
  "failing-check": {
    backEnds: { bash: (input) => (/make/.test(input.command) ? { exit_code: 2 } : BACK_ENDS.bash(input)) },
  },
  "empty-index": { backEnds: { search_runbooks: () => ({ documents: [] }) } },
  "strict-guardrail": { backEnds: { screen: () => ({ blocked: true }) } },
  "lost-results": { prepareStep: ({ messages }) => ({ messages: messages.map(withoutResults) }) },
  "lost-history": { keptMessages: 1 },
};
