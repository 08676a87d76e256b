# frozen_string_literal: true

require_relative "helper"

class EngineTest < PunaTest
  CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] }.freeze
  TOOLS = [{ type: "function", function: { name: "weather", parameters: CITY } }].freeze

  def test_replies_are_the_programs
    biases = LETTERS[:logit_bias].flat_map { |byte, bias| ["--logit-bias", "#{byte}+#{bias}"] }
    run = ["run", MODELS / "chat", "Hello", "-n", 24, "--seed", 7, "-t", 1, *biases]
    fields = { max_tokens: 24, seed: 7, **LETTERS }
    assert_equal puna(*run).chomp, engine.chat("Hello", **fields).text
    assert_equal puna(*run, "--raw").chomp, engine.generate("Hello", **fields).to_s
    assert_equal puna(*run, "--raw").chomp, engine.generate(HELLO, **fields).text
  end

  def test_a_stream_adds_up_to_the_whole_reply
    fields = { max_tokens: 12, seed: 1, n: 2, cache_prompt: false, **LETTERS }
    { chat: true, generate: 1 }.each do |kind, logprobs|
      texts = []
      whole = engine.send(kind, "Hi", logprobs:, **fields)
      streamed = engine.send(kind, "Hi", logprobs:, **fields) { |chunk| texts << chunk.text }
      assert_equal whole.text, texts.join
      assert_equal whole.message, streamed.message
      assert_equal [24, "length"], [streamed.usage[:completion_tokens], streamed.finish_reason]
      assert_equal(*[whole, streamed].map { _1.to_h[:choices].map { |one| one[:logprobs] } })
    end
  end

  def test_no_block_gives_an_enumerator
    chunks = engine.generate("Hi", stream: true, **GREEDY, **LETTERS)
    assert_equal engine.generate("Hi", **GREEDY, **LETTERS).text, chunks.map(&:text).join
    assert_equal chunks.first.text, chunks.next.text
  end

  def test_reasoning_comes_apart_and_chunks_are_whole_characters
    chunks = []
    reply = new_engine(load_model("greeter")).chat("Hi", temperature: 0) { chunks << _1 }
    assert_equal ["hm", "Olá mundo"], [reply.reasoning, reply.text]
    assert(chunks.all? { |chunk| chunk.text.valid_encoding? })
  end

  def test_tool_calls_whole_and_streamed
    caller = new_engine(load_model("caller"))
    fields = { tools: TOOLS, temperature: 0 }
    [caller.chat("Hi", **fields), caller.chat("Hi", **fields, &:text)].each do |reply|
      assert_equal([["weather", { city: "Cusco" }]], reply.tool_calls.map { _1.to_a.drop(1) })
      result = { role: :tool, tool_call_id: reply.tool_calls[0].id, content: "sunny" }
      messages = [{ role: :user, content: "Hi" }, reply.message, result]
      assert_match(/Cusco.*sunny/m, model.render_chat(messages, tools: TOOLS))
    end
  end

  def test_a_json_schema
    json_schema = { type: :object, properties: { n: { enum: [4, 5] } }, required: [:n],
                    additionalProperties: false }
    assert_includes [{ n: 4 }, { n: 5 }], engine.chat("Hi", json_schema:, seed: 1).json
    cut = engine.chat("Hi", json_schema:, max_tokens: 2)
    assert_refused(Puna::Error, "length") { cut.json }
  end

  def test_embeddings_match_sentence_transformers
    bert = new_engine(load_model("bert"))
    texts = read_json(MODELS / "inputs.json")[:texts]
    vectors = bert.embed(texts)
    assert_near reference("encoders/bert")[:embeddings].flatten, vectors.flatten, 0.002
    assert_equal vectors[0], bert.embed(texts[0])
  end

  def test_ranking_matches_transformers
    query, document = read_json(MODELS / "inputs.json")[:pairs][0]
    ranked = new_engine(load_model("bert-rank")).rerank(query, ["w9", document, "w8 w7"])
    logit = reference("encoders/bert-rank")[:scores][0][0]
    ours = ranked.find { |one| one.index == 1 }
    assert_equal document, ours.document
    assert_in_delta 1 / (1 + Math.exp(-logit)), ours.score, 0.0025
    assert_equal ranked.map(&:score).max(3), ranked.map(&:score)
  end

  def test_threads_and_drafts_change_no_reply
    prompts = %w[a bb ccc dddd]
    alone = prompts.map { |prompt| engine.generate(prompt, **GREEDY).text }
    shared = new_engine(parallel: 3, draft_model: model)
    threads = prompts.map { |prompt| Thread.new { shared.generate(prompt, **GREEDY).text } }
    assert_equal alone, threads.map(&:value)
  end
end
