# frozen_string_literal: true

require "ffi"
require "json"

require_relative "puna/errors"
require_relative "puna/convert"
require_relative "puna/structs"
require_relative "puna/native"
require_relative "puna/call"
require_relative "puna/slot"
require_relative "puna/handle"
require_relative "puna/model"
require_relative "puna/adapter"
require_relative "puna/reply"
require_relative "puna/engine"
require_relative "puna/batch"
require_relative "puna/context"
require_relative "puna/grammar"
require_relative "puna/sampler"

# Runs open language models. docs/user/ruby.md is the guide.
module Puna
  private_constant :Batch, :Call, :Convert, :Native, :Slot, :Structs

  VERSION = Convert.string(Native.puna_version).freeze
  Native.puna_set_log(Call::LOG, nil)

  class << self
    # Anything with `info` and `warn`. With nil, warnings go to Kernel#warn.
    attr_accessor :logger

    def system_info
      Call.run { Convert.parse(Native.bytes { |out| Native.call(:system_info, out) }) }
    end

    # The local path for a path or for "owner/repo[:TYPE]", which is downloaded if need be.
    def resolve(name, **options, &progress)
      Call.run do |call|
        path = File.path(name)
        given = Structs::HubOptions.new.set(options)
        given.raw(**call.progress(progress), log: Call::LOG)
        next path if File.exist?(path)

        require_relative "puna/hub"
        call.unawaited { Hub.resolve(path, given) } # a connection may stall
      end
    end

    def quantize(source, output, tensor_types: {}, **options, &progress)
      Call.run do |call|
        types = tensor_types.map { |part, type| "#{Convert.text(part)}=#{Convert.text(type)}" }
        pointers = types.map { |type| Convert.c_string(type) }
        given = Structs::QuantizeOptions.new.set(options)
        given.raw(**call.progress(progress), tensor_type_count: types.size)
        given.raw(tensor_types: given.keep(pointers))
        Native.call(:quantize, nil, nil, given, nil) # before a download
        path = resolve(source, **options.slice(:threads), &progress)
        report = Native.bytes { |out| Native.call(:quantize, path, File.path(output), given, out) }
        Convert.parse(report)
      end
    end

    # Needs no model. `template` is the name of a built-in one, or Jinja source.
    def render_template(template, messages, **fields)
      Call.run do
        source = Convert.text(template)
        json = Convert.request(fields, messages: Convert.messages(messages))
        Convert.string(Native.bytes { |out| Native.call(:render_template, source, json, out) })
      end
    end
  end
end
