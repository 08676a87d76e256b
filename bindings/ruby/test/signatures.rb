# frozen_string_literal: true

# Loaded before other tests, it checks each of their calls against the gem's signatures.
require_relative "helper"
require "rbs"
require "rbs/test"

class SignatureTest < PunaTest
  loader = RBS::EnvironmentLoader.new
  loader.add(path: Pathname(ENV.fetch("PUNA_INSTALLED")) / "sig")
  TESTER = RBS::Test::Tester.new(env: RBS::Environment.from_loader(loader).resolve_type_names)

  def self.with_nested(scope)
    inner = scope.constants(false).map { |name| scope.const_get(name) }.grep(Module)
    [scope, *inner.flat_map { with_nested(_1) }]
  end

  def self.public_methods_of(scope)
    return scope.members if scope < Struct

    scope.public_instance_methods(false) + scope.singleton_methods(false)
  end

  DEFINED = with_nested(Puna).to_h { |scope| [scope, public_methods_of(scope)] }
  DEFINED.each_key { |scope| TESTER.install!(scope, sample_size: 100, unchecked_classes: []) }

  def test_the_signatures_name_just_the_public_methods
    DEFINED.each do |scope, methods|
      name = TESTER.factory.type_name(scope.name).absolute!
      declared = %i[build_instance build_singleton].flat_map do |build|
        TESTER.builder.send(build, name).methods.select { |_, one| one.implemented_in == name }.keys
      end
      assert_equal methods.sort, (declared - %i[initialize new]).sort, scope
    end
  end

  def test_the_checks_are_on
    assert_raises(RBS::Test::Tester::TypeError) { model.tokenize("a", ends: 1) }
  end
end
