# frozen_string_literal: true

module Puna
  # The functions of puna.h. Each releases the GVL.
  module Native
    extend FFI::Library

    ERRORS = { -1 => Error, -2 => CancelledError, -3 => OutOfMemoryError, -4 => NoRoomError,
               -5 => UnsupportedError, -6 => BusyError }.freeze

    # The gem's own copy. A checkout has none, and leaves the search to the system.
    def self.library(name)
      own = File.expand_path("lib#{name}.so.1", __dir__)
      File.exist?(own) ? own : File.basename(own)
    end

    ffi_lib library("puna")

    {
      system_info: %i[pointer],
      model_load: %i[string pointer pointer],
      model_lock: %i[pointer],
      model_get_info: %i[pointer pointer],
      model_metadata: %i[pointer string pointer],
      model_estimate: %i[pointer pointer pointer],
      tokenize: %i[pointer pointer size_t uint32 pointer],
      tokenize_batch: %i[pointer pointer pointer size_t uint32 pointer pointer],
      detokenize: %i[pointer pointer size_t uint32 pointer],
      token_get_info: %i[pointer int32 pointer],
      render_chat: %i[pointer string pointer pointer],
      render_template: %i[string string pointer],
      adapter_load: %i[pointer string pointer],
      adapter_metadata: %i[pointer string pointer],
      engine_create: %i[pointer pointer pointer pointer],
      request_start: %i[pointer int32 pointer pointer],
      request_next: %i[pointer int32 pointer],
      context_create: %i[pointer pointer pointer],
      context_set_threads: %i[pointer int32],
      context_set_adapters: %i[pointer pointer pointer size_t],
      context_set_abort: %i[pointer pointer pointer],
      context_get_info: %i[pointer pointer],
      decode: %i[pointer pointer],
      encode: %i[pointer pointer],
      get_results: %i[pointer pointer],
      get_pooled: %i[pointer int32 pointer],
      sequence_remove: %i[pointer int32 int32 int32],
      sequence_copy: %i[pointer int32 int32 int32 int32],
      sequence_shift: %i[pointer int32 int32 int32 int32],
      sequence_keep: %i[pointer int32],
      sequence_get_info: %i[pointer int32 pointer],
      state_save: %i[pointer int32 pointer size_t pointer],
      state_restore: %i[pointer int32 pointer size_t pointer],
      state_save_file: %i[pointer int32 string pointer size_t],
      state_restore_file: %i[pointer int32 string pointer],
      grammar_create: %i[pointer int32 string pointer size_t pointer],
      grammar_clone: %i[pointer pointer],
      grammar_mask: %i[pointer pointer pointer],
      grammar_accept: %i[pointer int32],
      grammar_accept_text: %i[pointer pointer size_t],
      sampler_create: %i[pointer uint64 pointer],
      sampler_clone: %i[pointer pointer],
      sampler_add: %i[pointer string],
      sampler_add_biases: %i[pointer pointer pointer size_t],
      sampler_add_grammar: %i[pointer pointer],
      sampler_add_custom: %i[pointer pointer pointer],
      sampler_start: %i[pointer pointer size_t],
      sample: %i[pointer pointer size_t pointer],
      sampler_apply: %i[pointer pointer pointer pointer],
      sampler_accept: %i[pointer int32],
      quantize: %i[string string pointer pointer]
    }.each { |name, types| attach_function(:"puna_#{name}", types, :int32, blocking: true) }

    %i[model adapter engine request context grammar sampler].each do |kind|
      attach_function :"puna_#{kind}_free", [:pointer], :void, blocking: true
    end
    attach_function :puna_set_log, %i[pointer pointer], :void, blocking: true
    attach_function :puna_buffer_free, [:pointer], :void
    attach_function :puna_last_error, [], :string
    attach_function :puna_version, [], :string

    class << self
      def call(name, *arguments) = check(send(:"puna_#{name}", *arguments)) { puna_last_error }

      def check(status)
        return status unless status.negative?

        raise ERRORS.fetch(status, InternalError), Convert.string(yield).scrub
      end

      # What the block's call puts in a buffer.
      def bytes
        buffer = Structs::Buffer.new
        yield buffer
        buffer[:data].read_bytes(buffer[:size])
      ensure
        puna_buffer_free(buffer)
      end

      # What it puts in a number or a pointer.
      def value(type, &) = FFI::MemoryPointer.new(type).tap(&).read(type)
    end
  end
end
