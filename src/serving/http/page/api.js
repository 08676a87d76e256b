// Calls to the server. URLs are relative, so that the page works under a proxy's path.
"use strict";

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<Response>} a successful one
 */
async function callServer(url, options = {}) {
  for (;;) {
    const headers = { ...options.headers, ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
    const response = await fetch(url, { ...options, headers }).catch(() => {
      throw new Error("The server could not be reached.");
    });
    if (response.ok) return response;
    const body = await response.json().catch(() => null);
    if (response.status !== 401) {
      throw new Error(body?.error?.message ?? `The server gave status ${response.status}.`);
    }
    if (!(await askForKey())) throw new Error("This server needs an API key.");
  }
}

/** @returns {Promise<string[]>} */
async function fetchChatModels() {
  const { data } = await (await callServer("v1/models")).json();
  return data.filter((model) => model.capabilities.includes("completion")).map((model) => model.id);
}

/**
 * @param {string} model
 * @returns {Promise<{n_ctx: number, params: Object<string, number>}>}
 */
async function fetchModelDefaults(model) {
  const response = await callServer(`props?model=${encodeURIComponent(model)}`);
  return (await response.json()).default_generation_settings;
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<string>} the data lines of an event stream
 */
async function* readEventData(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    // A broken connection ends the stream early, which the caller notices.
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield line.slice("data:".length).trim();
  }
}

/**
 * Streams the answer to a request into `reply`. Throws unless the server finishes it.
 * @param {Object} request
 * @param {Message} reply
 * @param {AbortSignal} signal
 * @param {() => void} onGrowth
 */
async function streamReply(request, reply, signal, onGrowth) {
  const response = await callServer("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...request, stream: true, timings_per_token: true }),
    signal,
  });
  let finishReason;
  for await (const data of readEventData(response)) {
    if (data === "[DONE]") continue;
    const chunk = JSON.parse(data);
    if (chunk.error) throw new Error(chunk.error.message);
    const choice = chunk.choices?.[0];
    reply.content += choice?.delta?.content ?? "";
    reply.reasoning += choice?.delta?.reasoning_content ?? "";
    reply.timings = chunk.timings ?? reply.timings;
    finishReason ??= choice?.finish_reason;
    onGrowth();
  }
  if (!finishReason) throw new Error("The connection closed before the reply was finished.");
  reply.ending = finishReason;
}
