# frozen_string_literal: true

module Puna
  # Runs library calls on a thread that takes no interrupts, while the caller waits and runs the
  # blocks. Ruby unwinds with longjmp, and may do so at the edge of any callback on a thread that
  # can be interrupted. This way, no C++ frame is ever on a stack that unwinds.
  class Call
    def self.current = Thread.current[:puna_call]

    def self.run(&) = current ? yield(current) : new.run(&)

    def self.callback(*types, &body)
      FFI::Function.new(:int32, types) { |*arguments| current.answer { body.call(*arguments) } }
    end

    # atoi reads a call's flag as an abort or progress callback would, and needs no GVL to do so.
    IS_CANCELLED = FFI::DynamicLibrary.open(FFI::Library::LIBC, FFI::DynamicLibrary::RTLD_LAZY)
                                      .find_function("atoi")
    ABORT = callback(:pointer) { current.abort_if_asked }
    PROGRESS = callback(:pointer, :string, :double) do |_, stage, fraction|
      current.ask { |block| block.call(Convert.string(stage), fraction) }
    end
    # Passes a log line on without waiting for it, since the library holds a lock meanwhile.
    LOG = FFI::Function.new(:void, %i[pointer int32 string]) do |_, level, line|
      current&.post { log(level.zero? ? :info : :warn, Convert.string(line).scrub) }
    end

    def self.log(level, line)
      if Puna.logger
        Puna.logger.public_send(level, line)
      elsif level == :warn
        warn "puna: #{line}"
      end
    end

    # What the callbacks of this call need from Ruby.
    attr_accessor :block

    def initialize
      @flag = FFI::MemoryPointer.new(2)
      @jobs = Queue.new
      @answers = Queue.new
    end

    # Runs the work on its thread. It owns all that it uses, so a second interrupt may abandon it.
    def run(&work)
      Thread.handle_interrupt(Object => :never) { Thread.new { perform(work) } }
      while (job = @jobs.pop)
        job.call
      end
      raise(@error.tap { |error| error.set_backtrace(error.backtrace + caller) }) if @error

      @result
    ensure
      cancel
      @worker&.join unless @unawaited
    end

    # For work that may be slow to see the cancel flag. An interrupted caller does not wait for it.
    def unawaited
      @unawaited = true
      yield
    ensure
      @unawaited = false
    end

    def cancelled? = !@flag.read_uint8.zero?

    # These two give a callback and its data.
    def progress(block) = %i[progress progress_data].zip(hook(PROGRESS, block)).to_h
    def aborter(block) = hook(ABORT, block)

    def post(&job) = @jobs << job

    # Runs the job on the caller's thread, and gives its result.
    def ask
      post { @answers << [yield(block)] }
      # The wait has a thread that exit can kill, in case the caller is a fiber that never resumes.
      waiting = Thread.new { Thread.handle_interrupt(Object => :immediate) { @answers.pop } }
      (waiting.value or raise CancelledError, "the call was cancelled").first
    end

    def abort_if_asked
      raise CancelledError, "the block aborted the batch" if ask(&:call)
    end

    # Runs a callback's block, and gives its status. An exception is raised after the library
    # returns.
    def answer
      yield
      0
    rescue Exception => e # rubocop:disable Lint/RescueException
      @error = e
      1
    end

    private

    def hook(callback, block)
      @block = block
      [block ? callback : IS_CANCELLED, @flag]
    end

    # The thread records itself, since the caller may be interrupted before Thread.new has returned.
    def perform(work)
      @worker = Thread.current
      @worker[:puna_call] = self
      @result = work.call(self) unless cancelled?
    rescue Exception => e # rubocop:disable Lint/RescueException
      @error ||= e
    ensure
      @jobs.close
    end

    def cancel
      @flag.write_bytes("1")
      @answers.close
    end
  end
end
