# frozen_string_literal: true

require_relative "helper"
require "logger"

class ModelTest < PunaTest
  def test_info_and_metadata_are_the_files
    config = read_json(MODELS / "chat/config.json")
    info = model.info
    assert_equal ["llama", END_TOKEN, nil], [info.architecture, info.eos, info.decoder_start]
    assert_equal config.values_at(:vocab_size, :hidden_size, :num_hidden_layers),
                 [info.vocabulary, info.embedding_width, info.layers]
    assert_equal %i[generates attends shifts], info.traits
    assert_includes load_model("bert-rank").info.traits, :ranks
    assert_includes model.metadata_keys, "rope_theta"
    assert_equal config[:rope_theta], model.metadata(:rope_theta)
    assert_nil model.metadata("absent")
    assert_equal 5, load_model("chat", overrides: { rope_theta: 5 }).metadata(:rope_theta)
  end

  def test_many_texts_at_once
    assert_equal ["é\0".bytes, [], [255], [END_TOKEN]],
                 model.tokenize(["é\0", "", "\xFF".b, "<|im_end|>"], special: true)
    assert_empty model.tokenize([])
  end

  def test_tokens_and_text
    assert_equal "é\0!".bytes, model.tokenize("é\0!")
    assert_equal "é\0!", model.detokenize("é\0!".bytes)
    assert_equal [END_TOKEN], model.tokenize("<|im_end|>", special: true)
    assert_equal "<|im_end|>".bytes, model.tokenize("<|im_end|>")
    assert_equal "", model.detokenize([END_TOKEN])
    assert_equal "<|im_end|>", model.detokenize([END_TOKEN], special: true)
    assert_equal({ piece: "A", is_control: false, ends_reply: false }, model.token(65).to_h)
    assert model.token(END_TOKEN).ends_reply
    bert = load_model("bert", weights: :none)
    assert_equal [[2, 5, 3], [5]], [bert.tokenize("w1"), bert.tokenize("w1", ends: false)]
  end

  def test_templates
    text = "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n"
    assert_equal text, model.render_chat("<|im_end|>")
    assert_equal text, Puna.render_template(:chatml, "<|im_end|>")
    assert_equal 1, model.tokenize_chat("<|im_end|>").count(END_TOKEN)
    refute_includes model.render_chat("Hi", add_generation_prompt: false), "assistant"
    assert_equal "Hi!", Puna.render_template("{{ messages[0].content }}{{ mark }}", "Hi",
                                             chat_template_kwargs: { mark: "!" })
  end

  def test_an_estimate_needs_no_weights
    bare = load_model("chat", weights: :none)
    assert_equal 2 * bare.estimate(context_size: 1024).cache,
                 bare.estimate(context_size: 2048).cache
    assert_refused(Puna::Error, "without its weights") { new_context(bare) }
  end

  def test_loading_reports_progress_on_the_callers_thread
    seen = []
    closing(Puna::Model.new(MODELS / "chat") { |*report| seen << [*report, Thread.current] })
    assert_equal ["Loading", 1.0, Thread.current], seen.last
  end

  def test_lock_pins_memory
    locked = -> { File.read("/proc/self/status")[/VmLck:\s*(\d+)/, 1].to_i }
    before = locked.call
    model.lock
    assert_operator locked.call, :>, before
  end

  def test_open_closes
    kept = Puna::Model.open(MODELS / "chat", weights: :mapped) do |own|
      refute_predicate own, :closed?
      own
    end
    assert_equal "#<Puna::Model (closed)>", kept.inspect
  end

  def test_the_log_goes_to_warn_or_to_the_logger
    assert_output("", /\Apuna: The model names no pooling/) { new_engine(output: :embeddings) }
    Puna.logger = Logger.new(lines = StringIO.new)
    assert_silent { new_engine(output: :embeddings) }
    assert_match(/WARN.*no pooling.*INFO/m, lines.string)
  end

  def test_system_info
    assert_includes Puna.system_info[:isas], Puna.system_info[:isa]
    assert_includes puna("--version"), Puna::VERSION
  end

  def test_quantize_writes_what_the_program_writes
    stages = []
    report = Puna.quantize(MODELS / "chat", folder / "a.gguf",
                           type: :F16, tensor_types: { ffn_down: :F32 }) { |one, _| stages << one }
    puna("quantize", MODELS / "chat", folder / "b.gguf", "--type", "F16",
         "--tensor-type", "ffn_down=F32")
    assert FileUtils.identical?(folder / "a.gguf", folder / "b.gguf")
    assert_equal (folder / "a.gguf").size, report[:bytes]
    assert_includes stages, "Quantizing"
  end

  def test_hub_names
    named = closing(Puna::Model.new("o/chat"))
    assert_equal context.decode(HELLO).logits, new_context(named).decode(HELLO).logits
    assert_includes Dir.children(Puna.resolve("o/chat")), "model.safetensors"
    assert_equal "GGUF", File.read(Puna.resolve("o/chat:Q8_0", threads: 1), 4)
    assert_refused(Puna::Error, "o/absent") { Puna.resolve("o/absent") }
  end
end
