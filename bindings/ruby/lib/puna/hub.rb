# frozen_string_literal: true

module Puna
  # libpuna-hub, which is loaded only for a name that is no path, since it needs libcurl.
  module Hub
    extend FFI::Library
    ffi_lib Native.library("puna-hub")
    attach_function :puna_hub_resolve, %i[string pointer pointer], :int32, blocking: true
    attach_function :puna_hub_last_error, [], :string

    def self.resolve(name, options)
      path = Native.bytes do |out|
        Native.check(puna_hub_resolve(name, options, out)) { puna_hub_last_error }
      end
      Convert.string(path)
    end
  end
  private_constant :Hub
end
