# frozen_string_literal: true

module Puna
  # Computes the batches that you give it, and leaves the sequences to you. One call at a time.
  class Context < Handle
    Info = Struct.new(*Structs::ContextInfo.members - %i[size sequence_count], keyword_init: true)
    Sequence = Struct.new(:tokens, :positions, keyword_init: true)

    ALL = -1
    NUMBERS = (0..Convert::INT32.max)
    private_constant :ALL, :NUMBERS

    def initialize(model, **options)
      super()
      create(:context) do |out|
        borrow(model, Model) do |base|
          with_context_options(options) { |given| Native.call(:context_create, base, given, out) }
        end
      end
      @width = model.info.embedding_width
      @output = info.output
    end

    # The context's sizes, its use of the KV cache, and its timings.
    def info
      use do |own|
        Native.call(:context_get_info, own, about = Structs::ContextInfo.new)
        sequences = Convert.read_array(:int32, about[:sequences], about[:sequence_count])
        Info.new(**about.read(*Info.members).merge(sequences:))
      end
    end

    def threads=(count)
      invoke(:context_set_threads, Convert.integer(count))
    end

    def adapters=(adapters)
      use do |own|
        borrow_adapters(adapters) { |*arrays| Native.call(:context_set_adapters, own, *arrays) }
      end
    end

    # `rows` are tokens or embeddings. The block is called many times, and true aborts the batch.
    def decode(rows, **columns, &) = run(:decode, Batch.new(rows, @width).with(**columns), &)

    # For an encoder-decoder model: starts each sequence anew, with the text for its decoder.
    def encode(tokens, **columns, &) = run(:encode, Batch.new(tokens, nil).with(**columns), &)

    # These three take a row of the last batch; by default the last that has a result.
    def logits(row = nil) = packed_logits(row).unpack("f*")
    def packed_logits(row = nil) = result(:logits, row)
    def hidden_state(row = nil) = result(:embeddings, row).unpack("f*")

    # Pooled from the sequence's rows in the last batch, and not normalised.
    def embedding(sequence = 0) = bytes_from(:get_pooled, number(sequence)).unpack("f*")

    def sequence(sequence = 0)
      use do |own|
        Native.call(:sequence_get_info, own, number(sequence), about = Structs::SequenceInfo.new)
        columns = Sequence.members.to_h do |name|
          [name, Convert.read_array(:int32, about[name], about[:count])]
        end
        Sequence.new(**columns)
      end
    end

    def remove(sequence, positions = (0..))
      invoke(:sequence_remove, number_or_all(sequence), *bounds(positions))
    end

    def copy(from, to, positions = (0..))
      invoke(:sequence_copy, number(from), number(to), *bounds(positions))
    end

    def shift(sequence, positions = (0..), by:)
      invoke(:sequence_shift, number(sequence), *bounds(positions), Convert.integer(by))
    end

    def keep(sequence) = invoke(:sequence_keep, number(sequence))

    def clear = invoke(:sequence_keep, ALL)

    def save(sequence: :all)
      id = number_or_all(sequence)
      use do |own|
        size = Native.value(:size_t) { |out| Native.call(:state_save, own, id, nil, 0, out) }
        state = FFI::MemoryPointer.new(:uint8, size, false)
        Native.value(:size_t) { |out| Native.call(:state_save, own, id, state, size, out) }
        state.read_bytes(size)
      ensure
        state&.free
      end
    end

    def restore(state, sequence: :all)
      state = Convert.bytes(state)
      invoke(:state_restore, number_or_all(sequence), state, state.bytesize, nil)
    end

    def save_file(path, sequence: :all, note: "")
      note = Convert.bytes(note)
      invoke(:state_save_file, number_or_all(sequence), File.path(path), note, note.bytesize)
    end

    # Gives the file's note, as bytes.
    def restore_file(path, sequence: :all)
      bytes_from(:state_restore_file, number_or_all(sequence), File.path(path))
    end

    private

    def run(function, batch, &aborts)
      use do |own, call|
        Native.call(:context_set_abort, own, *call.aborter(aborts))
        Native.call(function, own, batch)
      end
      self
    end

    def result(output, row)
      raise Error, "this context gives #{@output}; make one with output: :#{output}" if
        output != @output

      use do |own|
        Native.call(:get_results, own, results = Structs::Results.new)
        rows = Convert.read_array(:int32, results[:batch_rows], results[:rows])
        index = rows.index(row || rows.last) or
          raise IndexError, "the last batch gave no result#{" for row #{row.inspect}" if row}"
        size = 4 * results[:width]
        results[:values].get_bytes(index * size, size)
      end
    end

    def number(value) = Convert.integer(value, NUMBERS)

    def number_or_all(sequence) = sequence == :all ? ALL : number(sequence)

    def bounds(range)
      last = number(Convert.typed(range, Range).end || NUMBERS.max)
      last += 1 unless range.exclude_end? || last == NUMBERS.max
      [number(range.begin || 0), last]
    end
  end
end
