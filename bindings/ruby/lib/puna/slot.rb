# frozen_string_literal: true

module Puna
  # Owns a C handle, and frees it once: when it is closed and no call uses it, or is collected.
  # It relies on the GVL and has no Mutex, which a trap or a finalizer could not take.
  class Slot
    EXCLUSIVE = %i[request context grammar sampler].freeze

    # A forked child lacks the threads that freeing would wait for.
    def self.releaser(kind, owned, pid)
      proc do
        Thread.handle_interrupt(Object => :never) do
          Native.send(:"puna_#{kind}_free", owned.pop) if pid == Process.pid
        end
      end
    end

    attr_reader :kind

    def initialize(kind)
      @kind = kind
      @owned = []
      @users = []
      @closed = false
      @pid = Process.pid
      @release = Slot.releaser(kind, @owned, @pid)
      ObjectSpace.define_finalizer(self, @release)
    end

    # The block gets the place for the new handle.
    def fill(&block) = use { @owned << Native.value(:pointer, &block) }

    # Holds the handle for the whole block, so that a result cannot change while it is read.
    def use
      @users << (user = Object.new)
      raise ClosedError, "the #{kind} is closed" if @closed
      raise ClosedError, "the #{kind} did not survive fork; make it anew" if @pid != Process.pid
      if EXCLUSIVE.include?(kind) && !@users.first.equal?(user)
        raise BusyError, "the #{kind} is in another call"
      end

      yield @owned.first
    ensure
      @users.delete(user)
      close if @closed
    end

    def close
      @closed = true
      @release.call if @users.empty?
    end

    def closed? = @closed
  end
end
