# frozen_string_literal: true

require_relative "helper"

class PackageTest < PunaTest
  HEADERS = %w[puna.h puna_hub.h].map { |name| ROOT / "include" / name }.freeze

  def test_the_installed_gem_uses_its_own_libraries
    Puna.resolve("o/chat")
    libraries = File.read("/proc/self/maps").scan(%r{/\S*libpuna\S*}).uniq.sort
    own = File.realpath("lib/puna", ENV.fetch("PUNA_INSTALLED"))
    assert_equal ["#{own}/libpuna-hub.so.1", "#{own}/libpuna.so.1"], libraries
  end

  def test_the_example_prints_what_the_program_prints
    [MODELS / "greeter", "o/chat"].each do |name|
      expected = puna("run", name, "Hello", "--temp", 0, "-n", 64).scrub
      assert_equal expected, output_of(RbConfig.ruby, ROOT / "examples/chat.rb", name, "Hello")
    end
  end

  def test_structs_are_laid_out_as_the_compiler_lays_them_out
    structs = Puna.const_get(:Structs)
    types = structs.constants.to_h { [_1, structs.const_get(_1)] }.except(:Sized)
    checks = types.select { |_, type| type.is_a?(Class) }.flat_map do |name, type|
      c_name = "puna#{name.to_s.gsub(/[A-Z]/) { "_#{_1.downcase}" }}"
      fields = type.new.layout.fields.map do |field|
        "offsetof(#{c_name}, #{field.name}) == #{field.offset} && " \
          "sizeof((#{c_name}*)0)->#{field.name} == #{field.size}"
      end
      ["sizeof(#{c_name}) == #{type.size}", *fields]
    end
    refute_empty checks
    source = folder / "layout.c"
    source.write(checks.map { |check| "_Static_assert(#{check}, \"\");\n" }.join)
    output_of("cc", "-fsyntax-only", "-include", HEADERS.last, source)
  end

  def test_every_function_is_bound
    declared = HEADERS.first.read.scan(/^PUNA_API .*?(puna_\w+)\(/).flatten
    unbound = declared.reject { |name| Puna.const_get(:Native).respond_to?(name) }
    # puna_tokenize does the work of the first, and freeing a request cancels it.
    assert_equal %w[puna_tokenize_into puna_request_cancel], unbound
  end
end
