# frozen_string_literal: true

require "minitest/autorun"
require "open3"
require "pathname"
require "puna"
require "timeout"
require "tmpdir"

class PunaTest < Minitest::Test
  ROOT = Pathname(__dir__).join("../../..")
  MODELS = Pathname(ENV.fetch("PUNA_MODELS"))
  # In the chat model, a byte's token is the byte.
  HELLO = "Hello".bytes.freeze
  END_TOKEN = 257
  GREEDY = { temperature: 0, max_tokens: 24 }.freeze
  LETTERS = { logit_bias: ("a".."z").to_h { |letter| [letter.ord, 100] } }.freeze

  def teardown
    @handles&.each(&:close)
    FileUtils.remove_entry(@folder) if @folder
    Puna.logger = nil
  end

  def folder = @folder ||= Pathname(Dir.mktmpdir)
  def closing(handle) = handle.tap { (@handles ||= []) << handle }
  def load_model(name, **options) = closing(Puna::Model.new(MODELS / name, threads: 1, **options))
  def model = @model ||= load_model("chat")
  def new_engine(base = model, **options) = closing(Puna::Engine.new(base, threads: 1, **options))
  def new_context(base = model, **options) = closing(Puna::Context.new(base, threads: 1, **options))
  def engine = @engine ||= new_engine
  def context = @context ||= new_context

  def read_json(path) = JSON.parse(path.read, symbolize_names: true)

  # What transformers, PEFT or sentence-transformers gave.
  def reference(name) = read_json(ROOT / "tests/data/#{name}.json")

  def output_of(*command)
    output, errors, status = Open3.capture3(*command.map(&:to_s))
    assert_predicate status, :success?, errors
    output.force_encoding(Encoding::UTF_8)
  end

  def puna(*arguments) = output_of(ROOT / "build/puna", *arguments)

  def assert_refused(type, words, &) = assert_includes(assert_raises(type, &).message, words)

  def assert_near(expected, actual, delta)
    assert_equal expected.size, actual.size
    expected.zip(actual) { |pair| assert_in_delta(*pair, delta) }
  end
end
