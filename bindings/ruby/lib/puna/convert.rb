# frozen_string_literal: true

module Puna
  # Ruby's values as the library takes them, and back. Nothing is rounded, wrapped or cut.
  module Convert
    INT32 = (-(2**31)...(2**31))
    UINT64 = (0...(2**64))
    UNLABELLED = [Encoding::BINARY, Encoding::US_ASCII].freeze

    module_function

    def typed(value, type)
      value.is_a?(type) ? value : raise(TypeError, "expected #{type}, not #{value.class}")
    end

    def integer(value, range = INT32)
      return value if range.cover?(typed(value, Integer))

      raise RangeError, "#{value} is not from #{range.min} to #{range.max}"
    end

    # A copy, which no other thread can change during a call.
    def bytes(value) = typed(value, String).b

    def string(bytes) = bytes.force_encoding(Encoding::UTF_8)

    # The text as UTF-8. It may be invalid, if it came as UTF-8 or with no real encoding.
    def utf8(value)
      value = value.is_a?(Symbol) ? value.name : typed(value, String)
      UNLABELLED.include?(value.encoding) ? string(value.b) : value.encode(Encoding::UTF_8)
    end

    def text(value)
      text = utf8(value)
      text.valid_encoding? ? text : raise(EncodingError, "#{text[0, 40].inspect} is not UTF-8")
    end

    def c_string(text)
      raise ArgumentError, "string contains null byte" if text.b.include?("\0")

      FFI::MemoryPointer.from_string(text)
    end

    # A C array. If it holds pointers, the caller must keep their targets alive.
    def array(type, values)
      typed(values, Array)
      values = values.map { |value| integer(value) } if type == :int32
      FFI::MemoryPointer.new(type, values.size).send(:"write_array_of_#{type}", values)
    end

    def read_array(type, pointer, count)
      count.zero? ? [] : pointer.send(:"read_array_of_#{type}", count)
    end

    # JSON.generate alone would write any other object's to_s.
    def plain(value)
      case value
      when nil, true, false, Integer then value
      when Numeric then Float(value)
      when String, Symbol then text(value)
      when Array then value.map { |item| plain(item) }
      when Hash then value.to_h { |key, item| [plain(key).to_s, plain(item)] }
      else raise TypeError, "a #{value.class} cannot be written as JSON"
      end
    end

    def json(value) = JSON.generate(plain(value), max_nesting: false)

    def parse(json) = JSON.parse(string(json.dup), symbolize_names: true, max_nesting: false)

    def request(fields, **arguments)
      twice = fields.keys.map(&:to_sym) & arguments.keys
      raise ArgumentError, "#{twice.first} is given twice" if twice.any?

      json(fields.merge(arguments))
    end

    def messages(given) = given.is_a?(String) ? [{ role: "user", content: given }] : given
  end
end
