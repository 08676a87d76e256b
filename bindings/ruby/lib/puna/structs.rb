# frozen_string_literal: true

module Puna
  # The structs of puna.h and puna_hub.h.
  module Structs
    class Buffer < FFI::Struct
      layout :data, :pointer, :size, :size_t
    end

    # A struct that starts with its size. A field's kind is a type of FFI's, :text, :path, :json,
    # :flag, :wide_flag, :token, or the names of its values.
    class Sized < FFI::Struct
      C_TYPES = { text: :pointer, path: :pointer, json: :pointer, flag: :int32,
                  wide_flag: :int64, token: :int32 }.freeze

      def self.with(**kinds)
        types = kinds.transform_values do |kind|
          kind.is_a?(Array) ? :int32 : C_TYPES.fetch(kind, kind)
        end
        Class.new(self) do
          layout(:size, :size_t, *types.flatten)
          define_method(:kinds) { kinds }
        end
      end

      def initialize
        super
        self[:size] = size
        @kept = []
      end

      # Takes a user's options, which cannot reach the pointers and their counts.
      def set(options)
        options.each do |name, value|
          if [nil, :pointer, :size_t].include?(kinds[name])
            raise ArgumentError, "unknown keyword: #{name.inspect}"
          end

          self[name] = to_c(name, value) unless value.nil?
        end
        self
      end

      def raw(**fields)
        fields.each { |name, value| self[name] = value }
        self
      end

      # An array of the pointers. They last as long as the struct.
      def keep(pointers)
        @kept << pointers
        Convert.array(:pointer, pointers)
      end

      def read(*names) = names.to_h { |name| [name, from_c(kinds.fetch(name), self[name])] }

      private

      def to_c(name, value)
        case kinds[name]
        in :text then Convert.c_string(Convert.text(value))
        in :path then Convert.c_string(File.path(value))
        in :json then Convert.c_string(Convert.json(value))
        in :int32 then Convert.integer(value)
        in :uint64 then Convert.integer(value, Convert::UINT64)
        in :flag | :wide_flag then value ? 1 : 0
        in Array => names
          names.index(value) or raise ArgumentError, "#{value.inspect} is not one of #{names}"
        end
      rescue TypeError, RangeError, ArgumentError => e
        raise e.class, "#{name}: #{e.message}", cause: nil
      end

      def from_c(kind, value)
        case kind
        when :text then Convert.string(value.read_string) unless value.null?
        when :token then value unless value.negative?
        when :flag then !value.zero?
        when Array then kind.fetch(value)
        else value
        end
      end
    end

    OUTPUTS = %i[usual logits embeddings].freeze
    PROGRESS = { progress: :pointer, progress_data: :pointer }.freeze

    ModelOptions = Sized.with(
      weights: %i[packed mapped none], threads: :int32, memory: :uint64, devices: :text,
      chat_template: :text, chat_template_file: :path, tokenizer_family: :text, overrides: :json,
      **PROGRESS, gpu_layers: :int32, cpu_expert_layers: :int32, gpu_memory: :uint64,
      gpu_shares: :text
    )
    ModelInfo = Sized.with(
      architecture: :text, chat_template: :text, parameters: :uint64, file_bytes: :uint64,
      traits: :uint32, vocabulary: :int32, embedding_width: :int32, layers: :int32,
      context_length: :int32, window: :int32, bos: :token, eos: :token, decoder_start: :token,
      infill_prefix: :token, infill_suffix: :token, infill_middle: :token, infill_pad: :token,
      infill_repo: :token, infill_separator: :token
    )
    TokenInfo = Sized.with(
      piece: :pointer, piece_size: :size_t, is_control: :flag, ends_reply: :flag
    )
    ContextOptions = Sized.with(
      threads: :int32, context_size: :int32, batch_size: :int32, output: OUTPUTS, pooling: :text,
      key_type: :text, value_type: :text, adapters: :pointer, adapter_scales: :pointer,
      adapter_count: :size_t, keeps_windows: :wide_flag
    )
    Memory = Sized.with(weights: :uint64, working: :uint64, cache: :uint64)
    EngineOptions = Sized.with(
      parallel: :int32, kv_tokens: :int32, draft: :text, draft_model: :pointer
    )
    RequestOptions = Sized.with(json: :pointer, text: :text, texts: :pointer, text_count: :size_t)
    Event = Sized.with(
      json: :text, text: :pointer, text_size: :size_t, values: :pointer, rows: :size_t,
      width: :size_t
    )
    Batch = Sized.with(
      rows: :size_t, tokens: :pointer, embeddings: :pointer, positions: :pointer,
      sequence_counts: :pointer, sequences: :pointer, wanted: :pointer, types: :pointer
    )
    Results = Sized.with(values: :pointer, batch_rows: :pointer, rows: :size_t, width: :size_t)
    SequenceInfo = Sized.with(count: :size_t, tokens: :pointer, positions: :pointer)
    ContextInfo = Sized.with(
      threads: :int32, context_size: :int32, batch_size: :int32, output: OUTPUTS, pooling: :text,
      sequences: :pointer, sequence_count: :size_t, cache_bytes: :uint64, cache_limit: :uint64,
      prompt_tokens: :uint64, decoded_tokens: :uint64, prompt_seconds: :double,
      decode_seconds: :double
    )
    QuantizeOptions = Sized.with(
      type: :text, target_bytes: :uint64, shard_bytes: :uint64, memory: :uint64,
      tensor_types: :pointer, tensor_type_count: :size_t, imatrix: :path, calibration_text: :text,
      calibration_chunks: :int32, fast: :flag, dry_run: :flag, threads: :int32, **PROGRESS
    )
    HubOptions = Sized.with(
      tokenizer_only: :flag, threads: :int32, **PROGRESS, log: :pointer, log_data: :pointer
    )
  end
end
