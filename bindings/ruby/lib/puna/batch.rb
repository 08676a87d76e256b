# frozen_string_literal: true

module Puna
  # Makes a puna_batch. The library cannot know how long its arrays are, so that is checked here.
  class Batch
    def initialize(rows, width)
      @count = Convert.typed(rows, Array).size
      @struct = Structs::Batch.new.raw(rows: @count)
      if width && rows.first.is_a?(Array)
        rows.each { |row| check_size("an embedding", row, width) }
        @struct.raw(embeddings: Convert.array(:float, rows.flatten(1)))
      else
        @struct.raw(tokens: column(:tokens, rows))
      end
    end

    def with(sequences: 0, positions: nil, wanted: :last, types: nil)
      sequences = [sequences] * @count unless sequences.is_a?(Array)
      lists = sequences.map { |named| named.is_a?(Array) ? named : [named] }
      @struct.raw(sequence_counts: column(:sequences, lists.map(&:size)),
                  sequences: Convert.array(:int32, lists.flatten(1)),
                  positions: positions && column(:positions, positions),
                  types: types && column(:types, types),
                  wanted: flags(wanted))
    end

    private

    def check_size(name, values, size)
      return if Convert.typed(values, Array).size == size

      raise ArgumentError, "#{name} has #{values.size} entries, not #{size}"
    end

    def column(name, values)
      check_size(name, values, @count)
      Convert.array(:int32, values)
    end

    def flags(wanted)
      return if wanted == :last

      flags = Array.new(@count, wanted == :all ? 1 : 0)
      unless wanted == :all
        Convert.typed(wanted, Array).each { |row| flags[Convert.integer(row, 0...@count)] = 1 }
      end
      Convert.array(:uint8, flags)
    end
  end
end
