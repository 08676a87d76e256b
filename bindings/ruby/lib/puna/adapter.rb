# frozen_string_literal: true

module Puna
  # LoRA, from a GGUF file or a PEFT folder, for one model's engines and contexts.
  class Adapter < Handle
    def initialize(model, path)
      super()
      create(:adapter) do |out|
        borrow(model, Model) { |base| Native.call(:adapter_load, base, File.path(path), out) }
      end
    end

    def metadata(key) = Convert.parse(bytes_from(:adapter_metadata, Convert.text(key)))

    def metadata_keys = Convert.parse(bytes_from(:adapter_metadata, nil))
  end
end
