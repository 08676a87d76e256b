# frozen_string_literal: true

require_relative "helper"

# Each job here is long, and leaves a trace if it runs to its end. So no test needs a clock.
class InterruptTest < PunaTest
  LONG = ([1] * 32_000).freeze
  Stop = Class.new(StandardError)

  # Ruby code can see a thread in a C function only while that has released the GVL.
  def inside?(function)
    Thread.list.any? { |thread| thread.backtrace(0, 1)&.first&.include?("puna_#{function}") }
  end

  def wait_until(seconds = 60)
    deadline = Time.now + seconds
    sleep 0.001 until yield || (Time.now > deadline && flunk("it never happened"))
  end

  def once_inside(function)
    Thread.new do
      wait_until { function.is_a?(Proc) ? function.call : inside?(function) }
      yield
    end
  end

  # Stops the job in each way, once it is inside the function, and then checks.
  def each_interrupt(function, job)
    once_inside(function) { Process.kill(:INT, Process.pid) }
    assert_raises(Interrupt, &job)
    yield
    assert_raises(Timeout::Error) { Timeout.timeout(0.05) { job.call } }
    yield
    victim = Thread.new(&job)
    once_inside(function) { victim.kill }.join
    assert_nil victim.value
    yield
  end

  # Each yields what a block does, and checks that it comes out.
  def each_way_out
    error = Stop.new
    assert_same error, assert_raises(Stop) { yield -> { raise error } }
    assert_equal 7, catch(:out) { yield -> { throw :out, 7 } }
    assert_nil Thread.new { yield -> { Thread.current.kill } }.value
  end

  def test_another_thread_runs_during_a_batch_and_finds_the_context_busy
    own = context
    worker = Thread.new { own.decode(LONG) }
    wait_until { inside?(:decode) }
    assert_raises(Puna::BusyError) { own.logits }
    assert_equal HELLO, new_context.decode(HELLO).sequence.tokens
    assert inside?(:decode)
  ensure
    worker.kill.join
  end

  def test_interrupts_abort_a_batch
    logits = context.decode(HELLO).logits
    each_interrupt(:decode, proc { context.decode(LONG) }) do
      assert_equal [HELLO, logits], [context.sequence.tokens, context.logits]
    end
  end

  def test_an_interrupt_as_the_call_starts_still_waits_for_it
    own = context
    trace = TracePoint.new(:c_return) do |point|
      next unless point.method_id == :new && Thread.equal?(point.self)

      wait_until { inside?(:decode) }
      raise Stop
    end
    assert_raises(Stop) { trace.enable { own.decode(LONG) } }
    refute inside?(:decode)
    assert_empty own.sequence.tokens
  end

  def test_interrupts_cancel_a_request
    single = new_engine(parallel: 1, draft: :none)
    each_interrupt(:request_next, proc { single.generate("a", **endless) }) { assert_idle single }
  end

  def test_interrupts_stop_a_quantization
    paths = [quantizable, folder / "out.gguf"]
    job = proc { Puna.quantize(*paths, type: "Q4_0", calibration_chunks: 16, threads: 1) }
    each_interrupt(:quantize, job) { assert_equal ["in.gguf"], Dir.children(folder) }
  end

  def test_interrupts_stop_a_load
    reports = 0
    path = quantizable
    job = proc { Puna::Model.new(path) { sleep if (reports += 1) == 1 } }
    each_interrupt(-> { reports == 1 }, job) do
      assert_operator reports, :<=, 1
      refute_includes File.read("/proc/self/maps"), path.to_s
      reports = 0
    end
  end

  def test_a_stalled_download_does_not_hold_the_caller
    script = <<~RUBY
      begin
        Puna.resolve("o/stalls") { Thread.new { Process.kill(:INT, $$) if sleep 0.1 } }
      rescue Interrupt
        exit!(Thread.list.any? { _1.backtrace(0, 1).to_s.include?("puna_hub_resolve") })
      end
      exit!(false)
    RUBY
    output_of(RbConfig.ruby, "-rpuna", "-e", script)
  end

  def test_a_trap_that_returns_stops_nothing
    calls = 0
    old = trap(:USR1) { calls += model.tokenize("a").size }
    own = context
    signal = once_inside(:decode) { Process.kill(:USR1, Process.pid) }
    assert_equal 4000, own.decode([1] * 4000).sequence.tokens.size
    signal.join
    assert_equal 1, calls
  ensure
    trap(:USR1, old)
  end

  def test_ways_out_of_a_stream_cancel_it
    single = new_engine(parallel: 1, draft: :none)
    assert_equal 7, single.generate("a", **endless) { break 7 }
    assert_idle single
    assert_equal 2, single.generate("a", stream: true, **endless).first(2).size
    assert_idle single
    each_way_out { |leave| single.generate("a", **endless) { leave.call } }
    assert_idle single
  end

  def test_ways_out_of_callbacks
    each_way_out { |leave| context.decode(HELLO) { leave.call } }
    assert_equal 7, context.decode(HELLO) { break 7 }
    assert_empty context.sequence.tokens
    each_way_out { |leave| Puna::Model.new(MODELS / "chat") { leave.call } }
    assert_equal 7, Puna.quantize(MODELS / "chat", folder / "a", type: :F16) { break 7 }
    assert_empty Dir.children(folder)

    step = nil
    sampler = Puna::Sampler.new.add_custom { |logits, history| step.call(logits, history) }
    each_way_out do |leave|
      step = proc { leave.call }
      sampler.sample([0.0])
    end
    step = proc { |logits, history| logits.tap { assert_empty history } }
    assert_equal 0, sampler.sample([0.0])
  end

  private

  def endless
    { max_tokens: 32_000, logit_bias: { "a".ord => 100 }, cache_salt: @salt ||= "a" }
  end

  def quantizable
    @quantizable ||= (folder / "in.gguf").tap do |path|
      output_of(ROOT / "build/random-model", "tiny", "F16", path)
    end
  end

  # It takes one reply at a time. Had it gone on with the endless one, its cache would hold that.
  def assert_idle(single)
    probe = single.generate("a" * 4000, max_tokens: 1, cache_salt: @salt)
    assert_operator probe.usage[:prompt_tokens_details][:cached_tokens], :<, 3500
    @salt = @salt.succ
  end
end
