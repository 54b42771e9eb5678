import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** A Chat Completions server that gives these deltas, one a request, and then repeats its requests. */
export async function model(t, ...deltas) {
  const server = createServer(async (request, response) => {
    const content = await text(request);
    const chunk = {
      id: "chat",
      object: "chat.completion.chunk",
      created: 0,
      model: "test",
      choices: [{ index: 0, delta: deltas.shift() ?? { content }, finish_reason: "stop" }],
      usage: { prompt_tokens: 1000, completion_tokens: 100, total_tokens: 1100 },
    };
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  return { model: "compatible/test", baseUrl, price: [1, 10], contextWindow: 100_000 };
}

export const calling = (name, args) => ({
  tool_calls: [{ index: 0, id: "c", function: { name, arguments: JSON.stringify(args) } }],
});
