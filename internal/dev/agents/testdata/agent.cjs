// An agent with one tool and a sub-agent: node agent.cjs API FIRST_PROMPT SECOND_PROMPT
const { Agent, run, tool, setOpenAIAPI } = require("@openai/agents");
const { z } = require("zod");

const [api, first, second] = process.argv.slice(2);
setOpenAIAPI(api === "stateful" ? "responses" : api);

const lookUp = tool({
  name: "look_up",
  description: "Read a page of the notes.",
  parameters: z.object({ page: z.number() }),
  execute: ({ page }) => `Page ${page} is blank.`,
});
const researcher = new Agent({ name: "researcher", model: "m", instructions: "You answer one question.", tools: [lookUp] });
const delegate = researcher.asTool({ toolName: "delegate", toolDescription: "Hand over one question." });
const lead = new Agent({ name: "lead", model: "m", instructions: "You lead a survey.", tools: [lookUp, delegate] });

async function turn(input, options) {
  const result = await run(lead, input, { stream: true, maxTurns: 20, ...options });
  for await (const _ of result);
  await result.completed;
  return result;
}

turn(first).then((result) =>
  api === "stateful"
    ? turn(second, { previousResponseId: result.lastResponseId })
    : turn([...result.history, { role: "user", content: second }]),
);
