#!/usr/bin/env ruby
# frozen_string_literal: true

# Streams a model's answer to one question: ruby chat.rb MODEL QUESTION
require "puna"

abort "usage: #{$PROGRAM_NAME} MODEL QUESTION" unless ARGV.size == 2
name, question = ARGV
$stdout.sync = true

begin
  engine = Puna::Engine.new(Puna::Model.new(name))
  engine.chat(question, temperature: 0, max_tokens: 64) { |chunk| print chunk.text }
  puts
rescue Puna::Error => e
  abort e.message
end
