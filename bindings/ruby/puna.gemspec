# frozen_string_literal: true

# scripts/build-gem lays out the files that this lists, and sets the version.
Gem::Specification.new do |gem|
  gem.name = "puna"
  gem.version = ENV.fetch("PUNA_VERSION")
  gem.summary = "Runs open language models on the CPU"
  gem.authors = ["The Puna authors"]
  gem.license = "MIT"
  gem.platform = Gem::Platform.local
  gem.files = Dir["lib/**/*.{rb,so.1}", "sig/*.rbs", "LICENSE", "README.md"]
  gem.required_ruby_version = ">= 3.1"
  gem.add_dependency "ffi", "~> 1.15"
  gem.metadata["rubygems_mfa_required"] = "true"
end
