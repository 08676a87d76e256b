# frozen_string_literal: true

module Puna
  # An object of the C library. Each keeps alive what it needs, so any order of closing works.
  class Handle
    # As `new`, but yields it, and closes it after the block.
    def self.open(*arguments, **options)
      handle = new(*arguments, **options)
      yield handle
    ensure
      handle&.close
    end

    # A call that is under way goes on, and the memory is freed when it ends.
    def close
      @slot.close
      nil
    end

    def closed? = @slot.closed?

    def inspect = "#<#{self.class}#{" (closed)" if closed?}>"

    protected

    attr_reader :slot

    private

    def initialize_copy(_other) = raise(TypeError, "a #{self.class} cannot be copied")

    # The block gets the place for the new C handle, and the call.
    def create(kind)
      @slot = Slot.new(kind)
      made = Call.run { |call| @slot.fill { |out| yield out, call } }
    ensure
      @slot&.close unless made
    end

    def use = Call.run { |call| @slot.use { |own| yield own, call } }

    def invoke(name, *arguments)
      use { |own| Native.call(name, own, *arguments) }
      self
    end

    def bytes_from(name, *arguments)
      use { |own| Native.bytes { |out| Native.call(name, own, *arguments, out) } }
    end

    def borrow(other, type, &) = Convert.typed(other, type).slot.use(&)

    def borrow_all(others, type, pointers = [], &block)
      return yield(pointers) if pointers.size == others.size

      borrow(others[pointers.size], type) do |pointer|
        borrow_all(others, type, pointers << pointer, &block)
      end
    end

    # Yields the C arrays of the adapters and of their scales, and their count.
    def borrow_adapters(adapters)
      scaled = adapters.is_a?(Hash) ? adapters.to_a : Array(adapters).product([1.0])
      scales = Convert.array(:float, scaled.map(&:last))
      borrow_all(scaled.map(&:first), Adapter) do |pointers|
        yield Convert.array(:pointer, pointers), scales, scaled.size
      end
    end

    def with_context_options(options)
      given = Structs::ContextOptions.new.set(options.except(:adapters))
      borrow_adapters(options[:adapters]) do |adapters, adapter_scales, adapter_count|
        yield given.raw(adapters:, adapter_scales:, adapter_count:)
      end
    end
  end
end
