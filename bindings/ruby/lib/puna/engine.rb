# frozen_string_literal: true

module Puna
  # Whole replies, batched across all threads. Keywords are the fields of the server's routes.
  class Engine < Handle
    Ranked = Struct.new(:index, :document, :score, keyword_init: true)

    KINDS = %i[generate chat embed rerank].freeze
    OWN_OPTIONS = %i[parallel kv_tokens draft].freeze
    ENDED = 1
    WAITING = 2
    WAIT_MILLISECONDS = 50
    private_constant :KINDS, :OWN_OPTIONS, :ENDED, :WAITING, :WAIT_MILLISECONDS

    def initialize(model, draft_model: nil, **options)
      super()
      create(:engine) do |out|
        own = Structs::EngineOptions.new.set(options.slice(*OWN_OPTIONS))
        borrow_all([model, *draft_model], Model) do |base, draft|
          with_context_options(options.except(*OWN_OPTIONS)) do |context|
            Native.call(:engine_create, base, context, own.raw(draft_model: draft), out)
          end
        end
      end
    end

    # These two give a Reply, and yield its chunks meanwhile. With `stream: true` and no block,
    # they give an Enumerator of the chunks.
    def generate(prompt, **fields, &) = reply(:generate, fields, { prompt: }, &)

    def chat(messages, **fields, &)
      reply(:chat, fields, { messages: Convert.messages(messages) }, &)
    end

    # A vector for a text, or a list of vectors for a list.
    def embed(input, **fields)
      vectors = nil
      json = Convert.request(fields, input:, encoding_format: "base64")
      each_event(:embed, json, method(:vectors_of)) { |all| vectors = all }
      input.is_a?(String) ? vectors.first : vectors
    end

    # The best comes first.
    def rerank(query, documents, **fields)
      whole(:rerank, Convert.request(fields, query:, documents:))[:results].map do |result|
        result => { index:, relevance_score: }
        Ranked.new(index:, document: documents[index], score: relevance_score.to_f)
      end
    end

    private

    def reply(kind, fields, arguments, &block)
      streams = block || fields[:stream]
      return Reply.new(whole(kind, Convert.request(fields, **arguments))) unless streams

      fields = { stream_options: { include_usage: true } }.merge(fields, { stream: true })
      stream(kind, Convert.request(fields, **arguments), &block)
    end

    def whole(kind, json)
      response = nil
      each_event(kind, json, method(:json_of)) { |text| response = Convert.parse(text) }
      response
    end

    def stream(kind, json)
      return enum_for(:stream, kind, json) unless block_given?

      transcript = Transcript.new
      each_event(kind, json, method(:json_of)) do |text|
        transcript.add(Convert.parse(text))
        yield Chunk.new(Convert.parse(text))
      end
      transcript.reply
    end

    # Yields what `reader` makes of each event. Any way out cancels the request.
    def each_event(kind, json, reader)
      request = Slot.new(:request)
      given = Structs::RequestOptions.new.raw(json: Convert.c_string(json))
      use do |own|
        request.fill { |out| Native.call(:request_start, own, KINDS.index(kind), given, out) }
      end
      while (event = next_event(request, reader))
        yield event
      end
    ensure
      request&.close
    end

    def next_event(request, reader)
      Call.run do |call|
        request.use do |own|
          event = Structs::Event.new
          status = WAITING
          while status == WAITING && !call.cancelled?
            status = Native.call(:request_next, own, WAIT_MILLISECONDS, event)
          end
          reader.call(event) unless [ENDED, WAITING].include?(status)
        end
      end
    end

    def json_of(event) = event[:json].read_string

    def vectors_of(event)
      width = event[:width]
      Array.new(event[:rows]) { |row| event[:values].get_array_of_float(4 * row * width, width) }
    end
  end
end
