# frozen_string_literal: true

module Puna
  # Tells which tokens may come next. One call at a time; `dup` copies it as it stands.
  class Grammar < Handle
    KINDS = %i[gbnf regex choices json_schema].freeze
    private_constant :KINDS

    # With triggers, the text is unconstrained until one appears, and must match from its start.
    def initialize(model, triggers: [], **constraint)
      super()
      kind = KINDS.index(constraint.keys.first) if constraint.size == 1
      raise ArgumentError, "give just one of #{KINDS.join(", ")}" unless kind

      source = constraint.values.first
      is_json = constraint.key?(:choices) || constraint.key?(:json_schema)
      source = is_json && !source.is_a?(String) ? Convert.json(source) : Convert.text(source)
      texts = triggers.map { |trigger| Convert.c_string(Convert.text(trigger)) }
      create(:grammar) do |out|
        borrow(model, Model) do |base|
          list = Convert.array(:pointer, texts)
          Native.call(:grammar_create, base, kind, source, list, texts.size, out)
        end
      end
    end

    # Bit t is set if token t may come next. An end token's is set when the text so far matches.
    def mask = bits.reverse.to_i(2)

    def allowed_tokens = bits.each_byte.with_index.filter_map { |bit, token| token if bit.odd? }

    # Takes a token or a text.
    def accept(given)
      return invoke(:grammar_accept, Convert.integer(given)) unless given.is_a?(String)

      text = Convert.utf8(given)
      invoke(:grammar_accept_text, text, text.bytesize)
    end

    private

    def initialize_copy(other)
      create(:grammar) { |out| other.slot.use { |own| Native.call(:grammar_clone, own, out) } }
    end

    # A "0" or a "1" for each token.
    def bits
      use do |own|
        words = FFI::MemoryPointer.new(:pointer)
        count = Native.value(:size_t) { |out| Native.call(:grammar_mask, own, words, out) }
        words.read_pointer.read_bytes(4 * count).unpack1("b*")
      end
    end
  end
end
