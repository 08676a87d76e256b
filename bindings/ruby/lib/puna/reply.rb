# frozen_string_literal: true

module Puna
  # A part of a streamed reply. Its methods give the first choice, and `to_h` has all.
  class Chunk
    def initialize(fields)
      @fields = fields
    end

    def to_h = @fields
    def text = choice[:text] || said[:content] || ""
    def to_s = text
    def reasoning = said[:reasoning_content] || ""
    def finish_reason = choice[:finish_reason]

    private

    def choice = @fields[:choices].find { |one| one[:index].zero? } || {}
    def said = choice[:message] || choice[:delta] || {}
  end

  class Reply < Chunk
    ToolCall = Struct.new(:id, :name, :arguments, keyword_init: true)

    def usage = @fields[:usage]

    # For the next request's messages.
    def message = { role: "assistant", **said.compact, content: text }

    def json = parse(text)

    def tool_calls
      (said[:tool_calls] || []).map do |call|
        call[:function] => { name:, arguments: }
        ToolCall.new(id: call[:id], name:, arguments: parse(arguments))
      end
    end

    private

    def parse(json)
      Convert.parse(json)
    rescue JSON::ParserError
      raise Error, "the reply is not whole JSON; its finish_reason is #{finish_reason}"
    end
  end

  # Adds up a stream's chunks to the response that it stands for.
  class Transcript
    GROWING = %i[text content reasoning_content arguments].freeze

    def initialize
      @whole = {}
    end

    # Adds a chunk, parts of which it keeps and later changes.
    def add(chunk) = merge(nil, @whole, chunk)

    def reply
      @whole[:choices].sort_by! { |choice| choice[:index] }.each do |choice|
        choice[:message] = choice.delete(:delta) if choice.key?(:delta)
        choice.dig(:message, :tool_calls)&.each { |call| call.delete(:index) }
      end
      Reply.new(@whole.merge(object: @whole[:object].delete_suffix(".chunk")))
    end

    private

    def merge(key, old, new)
      return new.nil? ? old : new if old.nil? || new.nil?

      case new
      when Hash then old.merge!(new) { |*both| merge(*both) }
      when Array then new.each_with_object(old) { |item, list| merge_item(list, item) }
      when String then GROWING.include?(key) ? old << new : new
      else new
      end
    end

    def merge_item(list, item)
      index = item[:index] if item.is_a?(Hash)
      same = index && list.find { |other| other[:index] == index }
      same ? merge(nil, same, item) : list << item
    end
  end
  private_constant :Transcript
end
