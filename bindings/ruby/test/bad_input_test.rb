# frozen_string_literal: true

require_relative "helper"

class BadInputTest < PunaTest
  def test_other_encodings_are_converted
    expected = engine.chat("añó", **GREEDY).text
    labelled = %w[ISO-8859-1 UTF-16LE UTF-32BE].map { "añó".encode(_1) }
    [*labelled, "añó".b, "añó".b.force_encoding("US-ASCII")].each do |text|
      assert_equal "añó".bytes, model.tokenize(text)
      assert_equal expected, engine.chat([{ role: "user", content: text }], **GREEDY).text
      assert_equal ["a".ord], Puna::Grammar.new(model, regex: text).allowed_tokens
    end
    assert_refused(EncodingError, "UTF-8") { engine.chat("\xFF") }
    assert_equal [255], model.tokenize("\xFF")
  end

  def test_a_nul_is_passed_whole_or_refused
    assert_equal 3, engine.generate("a\0b", max_tokens: 1).usage[:prompt_tokens]
    [-> { Puna::Model.new("#{MODELS}/chat\0x") }, -> { model.metadata("vocab_size\0x") },
     -> { new_context(key_type: "f16\0x") }, -> { Puna::Grammar.new(model, regex: "a\0b") },
     -> { Puna::Grammar.new(model, regex: "a", triggers: ["a\0b"]) },
     -> { Puna.render_template("chatml\0x", "Hi") }, -> { context.save_file("#{folder}/a\0b") }]
      .each { |call| assert_refused(ArgumentError, "null byte", &call) }
  end

  def test_statuses_become_classes
    assert_refused(Puna::Error, "absent.gguf") { Puna::Model.new(MODELS / "absent.gguf") }
    assert_refused(Puna::Error, "temprature") { engine.chat("Hi", temprature: 1) }
    assert_refused(Puna::Error, "temprature") { Puna::Sampler.new(temprature: 1) }
    assert_raises(Puna::NoRoomError) { new_engine(context_size: 32).generate("a" * 99) { flunk } }
    t5 = new_context(load_model("flan-t5")).encode([1, 2]).decode([1, 2])
    error = assert_raises(Puna::UnsupportedError) { t5.shift(0, by: 1) }
    assert(error.backtrace.any? { |line| line.include?(name) })
  end

  def test_wrong_options_are_named
    assert_refused(ArgumentError, "thread") { new_context(thread: 1) }
    assert_refused(ArgumentError, "adapter_count") { new_context(adapter_count: 5) }
    assert_refused(ArgumentError, "packed") { load_model("chat", weights: :light) }
    assert_refused(TypeError, "pooling") { new_context(pooling: 5) }
    assert_refused(TypeError, "threads") { new_context(threads: 1.5) }
    assert_refused(RangeError, "memory") { load_model("chat", memory: -1) }
    assert_refused(ArgumentError, "prompt") { engine.generate("a", prompt: "b") }
    assert_refused(TypeError, "Object") { engine.chat("Hi", stop: Object.new) }
    assert_refused(ArgumentError, "just one") { Puna::Grammar.new(model, regex: "a", gbnf: "b") }
  end

  def test_wrong_handles
    [nil, "chat", context].each do |other|
      assert_raises(TypeError) { Puna::Context.new(other) }
      assert_raises(TypeError) { new_context(adapters: [other]) }
      assert_raises(TypeError) { Puna::Sampler.new.add_grammar(other) }
    end
    assert_raises(TypeError) { context.dup }
  end

  def test_wrong_batches_change_nothing
    %i[positions sequences types].each do |name|
      assert_refused(ArgumentError, name.to_s) { context.decode(HELLO, name => [0]) }
    end
    assert_refused(ArgumentError, "embedding") { context.decode([[0.5]]) }
    assert_raises(RangeError) { context.decode(HELLO, wanted: [5]) }
    assert_raises(RangeError) { context.decode([2**32]) }
    assert_raises(RangeError) { context.remove(-1) }
    assert_raises(TypeError) { context.decode([1.5]) }
    [[], [-1], [99_999]].each { |tokens| assert_raises(Puna::Error) { context.decode(tokens) } }
    assert_raises(IndexError) { context.logits }
    assert_refused(Puna::Error, "output: :embeddings") { context.hidden_state }
    assert_empty context.info.sequences
  end

  def test_wrong_results_of_a_custom_sampler
    { nil => TypeError, { a: 1.0 } => TypeError, { 0 => "1" } => TypeError,
      { 0 => 1.0, 1 => 1.0 } => ArgumentError, { 0 => Float::NAN } => Puna::Error,
      {} => Puna::Error }.each do |result, error|
      assert_raises(error) { Puna::Sampler.new.add_custom { result }.sample([0.0]) }
    end
    assert_raises(Puna::Error) { Puna::Sampler.new.sample([]) }
  end

  # Ruby's threads have a smaller stack than a program's first thread.
  def test_deep_nesting_is_refused
    nested = ->(left, right) { "#{left * 20_000}1#{right * 20_000}" }
    assert_raises(Puna::Error) { Puna::Grammar.new(model, regex: nested["(", ")"]) }
    assert_raises(Puna::Error) { Puna::Grammar.new(model, gbnf: "root ::= #{nested["(", ")"]}") }
    assert_raises(Puna::Error) { Puna::Grammar.new(model, json_schema: nested['{"items":', "}"]) }
    recursive = "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"
    ["{{ #{nested["(", ")"]} }}", recursive].each do |source|
      assert_refused(Puna::Error, "deeper") { Puna.render_template(source, "Hi") }
    end
  end
end
