# frozen_string_literal: true

require_relative "helper"

class LifetimeTest < PunaTest
  SET_UP = <<~RUBY
    path = ENV["PUNA_MODELS"] + "/chat"
    model = Puna::Model.new(path, threads: 1)
    engine = Puna::Engine.new(model, threads: 2)
    context = Puna::Context.new(model, threads: 2)
  RUBY

  def ruby(script)
    output_of("timeout", "-sKILL", 120, RbConfig.ruby, "-rpuna", "-e", SET_UP + script)
  end

  def mapped?(path) = File.read("/proc/self/maps").include?(path.to_s)

  def private_copy = (folder / "own").tap { |path| FileUtils.cp_r(MODELS / "chat", path) }

  def test_use_after_close
    sampler = Puna::Sampler.new
    grammar = Puna::Grammar.new(model, regex: "a")
    ([engine, context, model, sampler, grammar] * 2).each(&:close)
    [-> { model.tokenize("a") }, -> { model.token(1) }, -> { new_context }, -> { context.logits },
     -> { engine.chat("a") }, -> { sampler.dup }, -> { Puna::Sampler.new.add_grammar(grammar) }]
      .each { |call| assert_refused(Puna::ClosedError, "closed", &call) }
  end

  def test_any_order_of_closing_works_and_frees_all
    path = private_copy
    expected = context.decode(HELLO).logits
    [0, 1, 2].permutation do |order|
      base = Puna::Model.new(path, threads: 1)
      handles = [base, new_context(base), new_engine(base)]
      order.each do |index|
        assert mapped?(path)
        assert_equal expected, handles[1].clear.decode(HELLO).logits unless handles[1].closed?
        handles[index].close
      end
      refute mapped?(path)
    end
  end

  def test_closing_during_a_call_waits_for_its_end
    path = private_copy
    own = Puna::Model.open(path) { |base| new_context(base) }
    own.decode(HELLO) do
      Thread.new { own.close }.join
      !assert(mapped?(path))
    end
    refute mapped?(path)
    reply = engine.generate("a", **GREEDY, **LETTERS) { [engine, model].each(&:close) }
    assert_equal 24, reply.text.size
  end

  def test_a_sampler_that_calls_itself_is_busy
    sampler = Puna::Sampler.new
    sampler.add_custom { sampler.sample([0.0]) }
    assert_raises(Puna::BusyError) { sampler.sample([0.0]) }
  end

  def test_the_collector_frees_handles
    path = private_copy
    Thread.new { 20.times { Puna::Context.new(Puna::Model.new(path), threads: 1) } }.join
    3.times { GC.start }
    # A stale word on some stack may keep a few.
    assert_operator File.read("/proc/self/maps").scan(path.to_s).size, :<, 5
  end

  def test_stress_and_compaction
    assert_equal "#{"a".ord} #{context.decode(HELLO).logits[0]} b\n", ruby(<<~RUBY)
      sampler = Puna::Sampler.new.add_custom { |logits, _| GC.compact && logits }
      GC.verify_compaction_references(double_heap: true, toward: :empty)
      GC.stress = 1
      sampler.add_grammar(Puna::Grammar.new(model, regex: "a", triggers: ["a"]).accept("").dup)
      context = Puna::Context.new(Puna::Model.new(path, devices: :cpu), threads: 1, key_type: :f16)
      logits = context.decode(#{HELLO}, positions: [*0..4]).logits
      reply = engine.generate("a", choice: ["b"]) { GC.compact }
      GC.stress = false
      puts [sampler.add_biases(97 => 100).sample(context), logits[0], reply.text].join(" ")
    RUBY
  end

  def test_exit_with_calls_under_way
    assert_equal "done\n", ruby(<<~RUBY)
      Thread.new { context.decode([1] * 32_000) }
      Thread.new { engine.generate("a", ignore_eos: true) }
      Thread.new { Puna::Sampler.new.add_custom { sleep }.sample([0.0]) }
      $streams = [engine.generate("a", ignore_eos: true, stream: true),
                  Puna::Model.enum_for(:new, path)].each(&:next)
      puts "done"
    RUBY
  end

  def test_a_forked_child_is_told_and_can_start_anew
    assert_equal "the engine did not survive fork; make it anew\nb\nb\n", ruby(<<~RUBY)
      Process.wait(fork do
        engine.chat("a") rescue puts $!.message
        context.close
        puts Puna::Engine.new(Puna::Model.new(path)).chat("a", choice: ["b"])
      end)
      puts engine.chat("a", choice: ["b"]) if $?.success?
    RUBY
  end
end
