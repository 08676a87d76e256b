# frozen_string_literal: true

require_relative "helper"

class ContextTest < PunaTest
  TOLERANCE = 0.01

  # The mean error in the log probabilities of the reference's likeliest tokens.
  def error_of(own, expected)
    own.decode(expected[:ids], wanted: :all)
    errors = expected[:top_ids].each_with_index.flat_map do |ids, row|
      logits = own.logits(row)
      total = Math.log(logits.sum { Math.exp(_1) })
      logs = expected[:top_log_probabilities][row]
      ids.zip(logs).map { |id, log| (logits[id] - total - log).abs }
    end
    errors.sum / errors.size
  end

  def test_logits_match_transformers
    own = new_context(load_model("llama3"))
    assert_operator error_of(own, reference("models/llama3")), :<, TOLERANCE
    assert_equal own.logits.pack("f*"), own.packed_logits
  end

  def test_adapters_match_peft
    base = load_model("llama3")
    adapter = closing(Puna::Adapter.new(base, MODELS / "lora"))
    expected = reference("adapters/llama")
    assert_includes adapter.metadata_keys, "r"
    assert_equal expected[:config][:r], adapter.metadata("r")
    own = new_context(base, adapters: [adapter])
    assert_operator error_of(own, expected), :<, TOLERANCE
    own.adapters = { adapter => 0 }
    assert_operator error_of(own.clear, expected), :>, 5 * TOLERANCE
  end

  def test_a_decoder_reads_its_encoder
    expected = reference("encoders/flan-t5")
    own = new_context(load_model("flan-t5")).encode(expected[:source_ids])
    assert_operator error_of(own, expected), :<, TOLERANCE
  end

  def test_hidden_states_and_their_pooling
    bert = load_model("bert")
    tokens = bert.tokenize(read_json(MODELS / "inputs.json")[:texts][0])
    own = new_context(bert).decode(tokens)
    length = Math.sqrt(own.embedding.sum { _1**2 })
    assert_near reference("encoders/bert")[:embeddings][0], own.embedding.map { _1 / length }, 0.002
    first = new_context(bert, pooling: :cls).decode(tokens)
    assert_equal first.hidden_state(0), first.embedding
    refute_equal own.embedding, own.decode(tokens, types: [1] * tokens.size).embedding
  end

  def test_embeddings_stand_for_tokens
    file = (MODELS / "chat/model.safetensors").binread
    size = file.unpack1("Q<")
    start = 8 + size + JSON.parse(file[8, size])["model.embed_tokens.weight"]["data_offsets"][0]
    width = model.info.embedding_width
    rows = HELLO.map { |token| file[start + (4 * width * token), 4 * width].unpack("e*") }
    assert_near new_context.decode(HELLO).logits, context.decode(rows).logits, 1e-3
  end

  def test_rows_belong_to_several_sequences
    context.decode([1, 2, 3, 4], sequences: [[0, 5], [0, 5], 0, 5], wanted: [2, 3])
    assert_equal [0, 5], context.info.sequences
    assert_equal new_context.decode([1, 2, 3]).logits, context.logits(2)
    assert_equal new_context.decode([1, 2, 4]).logits, context.logits(3)
    assert_refused(IndexError, "row 1") { context.logits(1) }
  end

  def test_sequence_edits
    context.decode(HELLO, positions: [*10..14]).copy(0, 1, ..12).copy(0, 2, 10...12)
    assert_equal(%w[Hel He], [1, 2].map { context.sequence(_1).tokens.pack("C*") })
    context.remove(0, 11..12).shift(0, 13.., by: -2)
    assert_equal({ tokens: "Hlo".bytes, positions: [10, 11, 12] }, context.sequence.to_h)
    assert_equal [0, 1], context.remove(2).info.sequences
    assert_equal [10], context.remove(:all, 11..).sequence(1).positions
    assert_equal [1], context.keep(1).info.sequences
    assert_empty context.clear.sequence(1).tokens
  end

  def test_saved_state_goes_on_with_the_same_bits
    context.decode(HELLO).save_file(folder / "state", note: "a\0b")
    whole = new_context.restore(context.save)
    moved = new_context.restore(context.save(sequence: 0), sequence: 3)
    read = new_context
    assert_equal "a\0b", read.restore_file(folder / "state")
    expected = context.decode([33]).logits
    assert_equal expected, whole.decode([33]).logits
    assert_equal expected, read.decode([33]).logits
    assert_equal expected, moved.decode([33], sequences: 3).logits
    assert_raises(Puna::Error) { read.restore(context.save.chop) }
  end

  def test_a_block_aborts_a_batch
    asked = 0
    context.decode(HELLO) { false }
    assert_raises(Puna::CancelledError) { context.decode(HELLO) { (asked += 1) == 3 } }
    assert_equal [3, HELLO], [asked, context.sequence.tokens]
    assert_equal HELLO * 2, context.decode(HELLO).sequence.tokens
  end

  def test_info_has_sizes_and_timings
    own = new_context(context_size: 64, key_type: :bf16).decode(HELLO).decode([1])
    own.threads = 2
    info = own.info
    assert_equal [2, 64, :logits, 5, 1],
                 info.to_h.values_at(*%i[threads context_size output prompt_tokens decoded_tokens])
    assert_predicate info.prompt_seconds, :positive?
    assert_raises(Puna::NoRoomError) { own.decode([1] * 64) }
  end
end
