# frozen_string_literal: true

module Puna
  # Weights, a vocabulary and a template. Any number of threads may use one at once.
  class Model < Handle
    Info = Struct.new(*Structs::ModelInfo.members.drop(1), keyword_init: true)
    Token = Struct.new(:piece, :is_control, :ends_reply, keyword_init: true)
    Memory = Struct.new(:weights, :working, :cache, keyword_init: true)

    TRAITS = %i[generates embeds ranks encoder bidirectional attends recurrent shifts adds_bos
                adds_end adds_space].freeze
    NO_ENDS = 1
    SPECIAL = 2
    private_constant :TRAITS, :NO_ENDS, :SPECIAL

    attr_reader :info

    # `name` is a GGUF file, a Hugging Face folder or "owner/repo[:TYPE]".
    def initialize(name, **options, &progress)
      super()
      create(:model) do |out, call|
        given = Structs::ModelOptions.new.set(options).raw(**call.progress(progress))
        path = Puna.resolve(name, **options.slice(:threads), &progress)
        Native.call(:model_load, path, given, out)
      end
      @info = use { |own| read_info(own) }
    end

    # Keeps the weights out of swap.
    def lock = invoke(:model_lock)

    def metadata(key) = Convert.parse(bytes_from(:model_metadata, Convert.text(key)))

    def metadata_keys = Convert.parse(bytes_from(:model_metadata, nil))

    # Takes a context's options.
    def estimate(**options)
      memory = Structs::Memory.new
      use do |own|
        with_context_options(options) { |given| Native.call(:model_estimate, own, given, memory) }
      end
      Memory.new(**memory.read(*Memory.members))
    end

    def tokenize(text, ends: true, special: false)
      flags = (ends ? 0 : NO_ENDS) | (special ? SPECIAL : 0)
      return tokenize_batch(text, flags) if text.is_a?(Array)

      text = Convert.utf8(text)
      bytes_from(:tokenize, text, text.bytesize, flags).unpack("l*")
    end

    def detokenize(tokens, special: false)
      ids = Convert.array(:int32, tokens)
      Convert.string(bytes_from(:detokenize, ids, ids.size / 4, special ? SPECIAL : 0))
    end

    # It calls nothing back and takes no time, so it needs no thread.
    def token(id)
      about = Structs::TokenInfo.new
      @slot.use do |own|
        Native.call(:token_get_info, own, Convert.integer(id), about)
        piece = Convert.string(about[:piece].read_bytes(about[:piece_size]))
        Token.new(piece:, **about.read(:is_control, :ends_reply))
      end
    end

    def render_chat(messages, **fields)
      json = Convert.request(fields, messages: Convert.messages(messages))
      use do |own|
        Convert.string(Native.bytes { |out| Native.call(:render_chat, own, json, out, nil) })
      end
    end

    # The prompt's tokens for a chat. A control token that a message spells stays plain text.
    def tokenize_chat(messages, **fields)
      json = Convert.request(fields, messages: Convert.messages(messages))
      bytes_from(:render_chat, json, nil).unpack("l*")
    end

    private

    def tokenize_batch(texts, flags)
      texts = texts.map { |text| Convert.utf8(text) }
      sizes = Convert.array(:uint64, texts.map(&:bytesize))
      counts = FFI::MemoryPointer.new(:uint64, texts.size)
      ids = bytes_from(:tokenize_batch, texts.join, sizes, texts.size, flags, counts).unpack("l*")
      Convert.read_array(:uint64, counts, texts.size).map { |count| ids.shift(count) }
    end

    def read_info(own)
      about = Structs::ModelInfo.new
      Native.call(:model_get_info, own, about)
      traits = TRAITS.select.with_index { |_, bit| about[:traits][bit] == 1 }
      Info.new(**about.read(*Info.members).merge(traits:))
    end
  end
end
