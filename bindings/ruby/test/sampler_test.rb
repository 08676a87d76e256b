# frozen_string_literal: true

require_relative "helper"

class SamplerTest < PunaTest
  LOGITS = { 4 => 0.0, 7 => 2.0, 9 => 1.0 }.freeze

  def reply_of(sampler, count)
    own = new_context.decode(HELLO)
    sampler.start(HELLO)
    tokens = Enumerator.produce { sampler.sample(own).tap { own.decode([_1]) } }
    model.detokenize(tokens.lazy.take_while { _1 != END_TOKEN }.first(count))
  end

  def test_a_chain_draws_as_a_request_does
    fields = { seed: 5, temperature: 0.9, top_k: 10, top_p: 1, min_p: 0 }
    sampler = Puna::Sampler.new(model, seed: 5).add_biases(LETTERS[:logit_bias])
    assert_equal engine.generate(HELLO, max_tokens: 16, **fields, **LETTERS).text,
                 reply_of(sampler.add(**fields.except(:seed)), 16)
  end

  def test_candidates_are_filtered_and_drawn
    sampler = Puna::Sampler.new(top_k: 2)
    assert_equal LOGITS.except(4), sampler.apply(LOGITS)
    token, probabilities = sampler.draw(LOGITS)
    assert_includes [7, 9], token
    assert_in_delta 1 / (1 + Math.exp(-1)), probabilities[7], 1e-6
  end

  def test_custom_steps_run_in_order_and_in_copies
    histories = []
    sampler = Puna::Sampler.new.add_custom { |logits, _| logits.transform_values(&:-@) }
    sampler.add(top_k: 1).add_custom { |logits, history| logits.tap { histories << history } }
    copy = sampler.start([5]).accept(6).dup
    sampler.close
    GC.start
    assert_equal [1, 2], [copy.sample([0.0, -1.0, 3.0]), copy.sample([1, 1, 0].pack("f*"))]
    assert_equal [[5, 6], [5, 6, 1]], histories
  end

  def test_a_grammar_masks_and_accepts
    grammar = Puna::Grammar.new(model, regex: "[ab]c")
    copy = grammar.dup
    assert_equal "ab".bytes, grammar.allowed_tokens
    assert_equal 1 << "c".ord, grammar.accept("a".ord).mask
    assert_equal [END_TOKEN], copy.accept("bc").allowed_tokens
    assert_refused(Puna::Error, "does not allow") { grammar.accept("x") }
  end

  def test_every_kind_of_grammar_holds_a_chain
    [{ gbnf: 'root ::= "12"' }, { regex: "12" }, { choices: ["12"] },
     { json_schema: { const: 12 } }, { json_schema: '{"const": 12}' }].each do |constraint|
      grammar = Puna::Grammar.new(model, **constraint)
      assert_equal "12", reply_of(Puna::Sampler.new(seed: 1).add_grammar(grammar), 99).strip
    end
  end

  def test_triggers
    grammar = Puna::Grammar.new(model, regex: "<x>", triggers: ["<"])
    assert_equal ["x".ord], grammar.accept("free <").allowed_tokens
  end
end
