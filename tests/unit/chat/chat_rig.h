#pragma once

#include "support/testing.h"
#include "text/chat/prompter.h"
#include "text/chat/reply/reply_rules.h"
#include "text/chat/request.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

inline void PrintTo(const ReplyPart& piece, std::ostream* out) {
  *out << int(piece.kind) << ":" << piece.text;
}

using ReplyParts = std::vector<ReplyPart>;

// A model whose tokens are bytes, an end token, and perhaps the markers of every syntax as
// controls.
class ChatRig {
 public:
  ChatRig(const std::string& source, bool has_controls)
      : tokenizer(Tokenizer::from_gguf(metadata(source, has_controls))),
        prompter(tokenizer, ChatTemplate::from_gguf(metadata(source, has_controls))) {}

  const ReplyRules& prepare(ChatRequest request) {
    if (request.messages.empty()) request.messages.push_back({{"role", "user"}, {"content", "Hi"}});
    prepared = prompter.prepare(request);
    return *prepared.rules;
  }

  bool admits(const std::string& reply) const {
    Matcher matcher = prepared.rules->matcher.value();
    for (const Token token : tokenizer.encode_chat({reply, {}})) {
      if ((matcher.mask()[token / 32] >> token % 32 & 1) == 0 || !matcher.take(token)) return false;
    }
    return matcher.is_match();
  }

  std::string bytes_of(const std::vector<Token>& tokens) const {
    std::string bytes;
    for (const Token token : tokens) {
      const std::string_view piece = tokenizer.piece(token);
      bytes += tokenizer.is_control(token) ? as_control(piece) : std::string(piece);
    }
    return bytes;
  }

  // It checks that the pieces are the same wherever the bytes are cut.
  ReplyParts parse(const std::string& reply) const {
    const std::string bytes = bytes_of(tokenizer.encode_chat({reply, {}}));
    ReplyParts whole = parse_bytes(bytes, bytes.size(), bytes.size());
    EXPECT_EQ(parse_bytes(bytes, 0, 1), whole);
    for (size_t cut = 1; cut < bytes.size(); ++cut)
      EXPECT_EQ(parse_bytes(bytes, cut, bytes.size()), whole) << cut;
    return whole;
  }

  ReplyParts parse_bytes(std::string_view bytes, size_t first, size_t step) const {
    ReplyParser parser(prepared.rules->layout);
    ReplyParts parts;
    parser.push(bytes.substr(0, first), parts);
    for (size_t at = first; at < bytes.size(); at += step)
      parser.push(bytes.substr(at, step), parts);
    parser.finish(parts);
    return parts;
  }

  const Tokenizer tokenizer;
  const Prompter prompter;
  PreparedChat prepared;

 private:
  static Metadata metadata(const std::string& source, bool has_controls) {
    Metadata::Strings tokens = {"</s>", "\u2581"};
    Metadata::Integers types = {3, 1};
    for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
    types.resize(tokens.size(), 6);
    tokens.insert(
        tokens.end(),
        {"<tool_call>", "</tool_call>",  "<think>",      "</think>",    "[TOOL_CALLS]", "[ARGS]",
         "[CALL_ID]",   "<|tool_call>",  "<tool_call|>", "<|\"|>",      "｜DSML｜",     "<arg_key>",
         "</arg_key>",  "<arg_value>",   "</arg_value>", "<|channel|>", "<|message|>",  "<|start|>",
         "<|end|>",     "<|constrain|>", "<|call|>",     "<|return|>"});
    if (!has_controls) tokens.resize(types.size());
    types.resize(tokens.size(), 3);
    // This vocabulary would take U+2581 in their letters for a space.
    for (const char* name : {"▁calls▁begin", "▁calls▁end", "▁call▁begin", "▁call▁end", "▁sep"}) {
      tokens.push_back(fmt::format("<｜tool{}｜>", name));
      types.push_back(3);
    }
    Metadata own;
    own.set("tokenizer.ggml.model", std::string("llama"));
    own.set("tokenizer.ggml.scores", Metadata::Numbers(tokens.size(), 0));
    own.set("tokenizer.ggml.tokens", tokens);
    own.set("tokenizer.ggml.token_type", types);
    own.set("tokenizer.ggml.add_space_prefix", false);
    own.set("tokenizer.ggml.add_bos_token", false);
    own.set("tokenizer.ggml.eos_token_id", int64_t{0});
    own.set("tokenizer.chat_template", source);
    return own;
  }
};

}  // namespace puna
