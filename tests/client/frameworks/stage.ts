/**
 * As stage.py, for TypeScript. It takes a job a line, and answers each with a line.
 *
 * One process takes many turns. Each builds its client, agent and state anew from files.
 */

import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { flushCompileCache } from "node:module";
import { createInterface } from "node:readline";
import { NothingHappened, Secondkey, SecondkeyError, type Task } from "secondkey-client";
import { z } from "zod";

export type ScriptedCall = [id: string, name: string, input: Record<string, unknown> | string];

export interface Stage {
  framework: string;
  action: "start" | "resume" | "resume_with_words" | "replay" | "forge" | "deny";
  task: Task;
  options: { names: Record<string, string>; conversation: boolean; watch: boolean };
  tools: typeof TOOLS;
  /** The model is shown these tool results, after so many responses of its own. Returns the calls that it makes. */
  respond(responsesSoFar: number, results: unknown[]): ScriptedCall[];
}

function refund({ order, cents }: { order: string; cents: number }): string {
  if (order === "declined") throw new NothingHappened("The card is closed.");
  appendFileSync("effects", `${order} ${cents}\n`);
  if (order === "timeout") throw new Error("No answer from the bank.");
  return `refunded ${cents} on ${order}`;
}

const cents = z.number().refine((cents) => cents !== 13, "13 is unlucky.");
const TOOLS: Record<string, [z.ZodObject, (input: never) => string]> = {
  refund: [z.object({ order: z.string(), cents }), refund],
  grant_credit: [z.object({ cents }), ({ cents }) => refund({ order: "credit", cents })],
  delete_customer: [z.object({}), () => refund({ order: "deleted", cents: 0 })],
  not_in_the_policy: [z.object({}), () => refund({ order: "unlisted", cents: 0 })],
};

export const load = (name: string) => (existsSync(name) ? readFileSync(name, "utf8") : undefined);
export const save = (name: string, text: string) => writeFileSync(name, text);

async function perform({ argv: [script, text], cwd, env }: { argv: string[]; cwd: string; env: NodeJS.ProcessEnv }) {
  const job = JSON.parse(text as string);
  const { url = env.SECONDKEY_URL, timeout = 30, retry_for = 10 } = job.client;
  const gate = new Secondkey({ url, key: env.SECONDKEY_KEY, timeoutMs: timeout * 1000, retryForMs: retry_for * 1000 });
  const ended = { paused: null as boolean | null, error: null as string | null, seen: [] as string[] };
  const stage: Stage = {
    ...job,
    task: gate.onBehalfOf(job.subject, { task_id: "ticket-7" }),
    options: { names: { grant_credit: "credits.grant" }, conversation: job.conversation, watch: job.watch },
    tools: TOOLS,
    respond(responsesSoFar, results) {
      ended.seen = results.map((each) => (typeof each === "string" ? each : JSON.stringify(each)));
      return job.script[responsesSoFar] ?? [];
    },
  };
  process.chdir(cwd);
  try {
    ended.paused = await (await import(script as string)).turn(stage);
  } catch (error) {
    const { error: inner, cause } = error as { error?: unknown; cause?: unknown };
    const own = [error, inner, cause].find((each) => each instanceof SecondkeyError);
    ended.error = own ? String(own) : `${(error as Error).stack}`;
  }
  flushCompileCache(); // This process is killed, so it cannot do that as it exits.
  return ended;
}

async function serve() {
  const answer = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr); // The frameworks log.
  for await (const line of createInterface(process.stdin))
    answer(`${JSON.stringify(await perform(JSON.parse(line)))}\n`);
}

serve(); // not awaited, since each agent's module imports this one
