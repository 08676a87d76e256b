# frozen_string_literal: true

module Puna
  # An array of puna_candidate, each a token, its logit and its probability, and its count.
  module Candidates
    SIZE = 12

    def self.read(list, count)
      size = count.read(:size_t)
      size.zero? ? [] : list.read_bytes(SIZE * size).unpack("lff" * size).each_slice(3)
    end

    def self.write(logits, list, count)
      numbers = logits.flat_map { |token, logit| [Convert.integer(token), logit, 0] }
      size = numbers.size / 3
      list.write_bytes(numbers.pack("lff" * size)) unless size.zero?
      count.write(:size_t, size)
    end
  end
  private_constant :Candidates

  # A chain of steps that draws tokens. One call at a time; `dup` copies it as it stands.
  class Sampler < Handle
    CUSTOM = Call.callback(*[:pointer] * 4, :size_t) do |data, list, count, *past|
      given = Candidates.read(list, count).to_h { |token, logit| [token, logit] }
      history = Convert.read_array(:int32, *past)
      kept = Call.current.ask { |steps| steps.fetch(data.address).call(given, history) }
      if Convert.typed(kept, Hash).size > count.read(:size_t)
        raise ArgumentError, "a custom sampler gave more candidates than it got"
      end

      Candidates.write(kept, list, count)
    end
    private_constant :CUSTOM

    # Only DRY's breakers and "infill" need a model. `fields` are as for `add`.
    def initialize(model = nil, seed: Random.rand(Convert::UINT64), **fields)
      super()
      @customs = []
      create(:sampler) do |out|
        borrow_all([*model], Model) do |base,|
          Native.call(:sampler_create, base, Convert.integer(seed, Convert::UINT64), out)
        end
      end
      add(**fields) unless fields.empty?
    end

    # Appends the steps that these request fields switch on, in their usual order.
    def add(**fields) = invoke(:sampler_add, Convert.json(fields))

    # Takes a bias for each token id. Minus infinity bans the token.
    def add_biases(biases)
      pairs = Convert.typed(biases, Hash).to_a
      invoke(:sampler_add_biases, Convert.array(:int32, pairs.map(&:first)),
             Convert.array(:float, pairs.map(&:last)), pairs.size)
    end

    # The chain takes a copy. Add it first, or earlier steps may leave it no token.
    def add_grammar(grammar)
      use do |own|
        borrow(grammar, Grammar) { |rules| Native.call(:sampler_add_grammar, own, rules) }
      end
      self
    end

    # The block gets the logits by token, and the history. It gives the logits that remain.
    def add_custom(&step)
      raise ArgumentError, "add_custom needs a block" unless step

      use do |own|
        Native.call(:sampler_add_custom, own, CUSTOM, FFI::Pointer.new(@customs.size))
        @customs += [step]
      end
      self
    end

    # Begins a reply to this prompt. Grammars and Mirostat start again.
    def start(prompt = [])
      tokens = Convert.array(:int32, prompt)
      invoke(:sampler_start, tokens, tokens.size / 4)
    end

    # Runs the steps, draws a token, and accepts it. The logits may be packed, or a context's last.
    def sample(logits)
      logits = logits.packed_logits if logits.is_a?(Context)
      logits = logits.is_a?(Array) ? logits.pack("f*") : Convert.bytes(logits)
      count, rest = logits.bytesize.divmod(4)
      raise ArgumentError, "packed logits have four bytes each" unless rest.zero?

      floats = FFI::MemoryPointer.new(:float, count, false).write_bytes(logits)
      Native.value(:int32) { |out| run(:sample, floats, count, out) }
    end

    # Runs the steps on logits by token, and gives those that remain.
    def apply(logits) = candidates_after(logits, nil).to_h { |token, logit| [token, logit] }

    # Gives a token, which it does not accept, and the probabilities that it was drawn with.
    def draw(logits)
      drawn = FFI::MemoryPointer.new(:int32)
      left = candidates_after(logits, drawn)
      [drawn.read_int32, left.to_h { |token, _, probability| [token, probability] }]
    end

    def accept(token) = invoke(:sampler_accept, Convert.integer(token))

    private

    def initialize_copy(other)
      create(:sampler) { |out| other.slot.use { |own| Native.call(:sampler_clone, own, out) } }
    end

    def run(function, *arguments)
      use do |own, call|
        call.block = @customs
        Native.call(function, own, *arguments)
      end
    end

    def candidates_after(logits, drawn)
      list = FFI::MemoryPointer.new(Candidates::SIZE, Convert.typed(logits, Hash).size)
      count = FFI::MemoryPointer.new(:size_t)
      Candidates.write(logits, list, count)
      run(:sampler_apply, list, count, drawn)
      Candidates.read(list, count)
    end
  end
end
