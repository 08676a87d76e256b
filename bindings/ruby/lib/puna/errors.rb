# frozen_string_literal: true

module Puna
  # The base of Puna's errors. It is raised itself for a bad file, value or request.
  class Error < StandardError; end
  class CancelledError < Error; end
  class OutOfMemoryError < Error; end
  class NoRoomError < Error; end
  class UnsupportedError < Error; end
  class BusyError < Error; end
  class InternalError < Error; end
  class ClosedError < Error; end
end
