#include <numeric>

#include "api/library/log.h"
#include "api/library/model.h"
#include "runtime/load/text_parts.h"
#include "serving/apis/openai.h"

using namespace puna;

namespace {

void check_flags(uint32_t flags, uint32_t known) {
  if ((flags & ~known) != 0)
    fail("flags has the bits {:#x}, which mean nothing here", flags & ~known);
}

Token checked(const api::Model& model, Token token) {
  return abi::in_range(token, 0, model.highest_token(), "a token id");
}

EncodeOptions encode_options(uint32_t flags) {
  check_flags(flags, PUNA_NO_ENDS | PUNA_SPECIAL);
  return {(flags & PUNA_NO_ENDS) == 0, (flags & PUNA_SPECIAL) != 0};
}

// Warns of any bytes that the model has no token for.
std::string_view text_to_encode(const api::Model& model, const char* text, size_t size) {
  const std::string_view bytes(abi::array(text, size, "text").data(), size);
  if (const auto notice = left_out_notice(model.tokenizer(), bytes)) api::warn(*notice);
  return bytes;
}

std::vector<Token> tokens_of(const api::Model& model, const char* text, size_t size,
                             uint32_t flags) {
  const EncodeOptions options = encode_options(flags);
  return model.tokenizer().encode(text_to_encode(model, text, size), options);
}

ChatRequest chat_of(const char* text) {
  const OrderedJson json = parse_ordered_json(abi::required_text(text, "json"), "json");
  serving::Fields fields(json, "");
  ChatRequest chat = serving::openai::read_chat(fields);
  fields.end();
  return chat;
}

}  // namespace

puna_status puna_tokenize(const puna_model* model, const char* text, size_t size, uint32_t flags,
                          puna_buffer* tokens) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(tokens, "tokens");
    const auto own = abi::required(model, "model").state;
    out = abi::buffer_of(tokens_of(*own, text, size, flags));
  });
}

int32_t puna_tokenize_into(const puna_model* model, const char* text, int32_t size, uint32_t flags,
                           puna_token* tokens, int32_t capacity) {
  return abi::guarded([&] {
    const auto own = abi::required(model, "model").state;
    const auto out =
        abi::array(tokens, abi::in_range(capacity, 0, INT32_MAX, "capacity"), "tokens");
    const std::vector<Token> ids =
        tokens_of(*own, text, abi::in_range(size, 0, INT32_MAX, "size"), flags);
    const int count = abi::in_range(std::ssize(ids), 0, INT32_MAX, "the number of tokens");
    std::copy_n(ids.begin(), std::min(count, capacity), out.begin());
    return count;
  });
}

puna_status puna_tokenize_batch(const puna_model* model, const char* texts, const size_t* sizes,
                                size_t count, uint32_t flags, size_t* token_counts,
                                puna_buffer* tokens) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(tokens, "tokens");
    const auto own = abi::required(model, "model").state;
    const EncodeOptions options = encode_options(flags);
    const auto counts = abi::array(token_counts, count, "token_counts");
    std::vector<size_t> bounds = {0};
    for (const size_t size : abi::array(sizes, count, "sizes")) {
      if (size > INT32_MAX - bounds.back())
        fail("the texts are over the limit of {} bytes in all", INT32_MAX);
      bounds.push_back(bounds.back() + size);
    }
    const std::string_view bytes = text_to_encode(*own, texts, bounds.back());

    // The threads take runs of neighbouring texts. A thread is worth starting for several runs.
    constexpr size_t kRunBytes = 16 << 10;
    constexpr size_t kRunsPerThread = 8;
    constexpr size_t kMostBatchThreads = 8;  // the tokenizer keeps as many word caches
    std::vector<std::vector<Token>> runs(std::min(count, bytes.size() / kRunBytes + 1));
    std::vector<size_t> found(count);
    const size_t threads = std::clamp<size_t>(runs.size() / kRunsPerThread, 1, kMostBatchThreads);
    ThreadPool(std::min(int(threads), own->threads())).run(int(runs.size()), [&](int run, int) {
      std::vector<Token> joined;
      for (size_t i = count * run / runs.size(); i < count * (run + 1) / runs.size(); ++i) {
        const auto ids = own->tokenizer().encode(bytes.substr(bounds[i], sizes[i]), options);
        joined.insert(joined.end(), ids.begin(), ids.end());
        found[i] = ids.size();
      }
      runs[run] = std::move(joined);
    });

    out = abi::new_buffer(std::reduce(found.begin(), found.end()) * sizeof(Token));
    auto* next = static_cast<Token*>(out.data);
    for (const std::vector<Token>& run : runs) next = std::ranges::copy(run, next).out;
    std::ranges::copy(found, counts.begin());
  });
}

puna_status puna_detokenize(const puna_model* model, const puna_token* tokens, size_t count,
                            uint32_t flags, puna_buffer* text) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(text, "text");
    const api::Model& own = *abi::required(model, "model").state;
    check_flags(flags, PUNA_SPECIAL);
    const Tokenizer& tokenizer = own.tokenizer();
    const auto given = abi::array(tokens, count, "tokens");
    std::vector<Token> shown(given.begin(), given.end());
    if (!shown.empty()) {
      checked(own, std::ranges::min(shown));
      checked(own, std::ranges::max(shown));
    }
    if (flags != PUNA_SPECIAL) {
      std::erase_if(shown, [&](Token token) { return tokenizer.is_control(token); });
    }
    out = abi::buffer_of(tokenizer.decode(shown));
  });
}

puna_status puna_token_get_info(const puna_model* model, puna_token token, puna_token_info* info) {
  return abi::guarded([&] {
    const api::Model& own = *abi::required(model, "model").state;
    puna_token_info& out = abi::cleared(info, "info");
    const Tokenizer& tokenizer = own.tokenizer();
    const std::string_view piece = tokenizer.piece(checked(own, token));
    out.piece = piece.empty() ? "" : piece.data();
    out.piece_size = piece.size();
    out.is_control = tokenizer.is_control(token) ? 1 : 0;
    out.ends_reply = std::ranges::count(tokenizer.end_tokens(), token) > 0 ? 1 : 0;
  });
}

puna_status puna_render_chat(const puna_model* model, const char* json, puna_buffer* text,
                             puna_buffer* tokens) {
  puna_buffer own_text{};
  puna_buffer own_tokens{};
  const puna_status status = abi::guarded([&] {
    const api::Model& own = *abi::required(model, "model").state;
    if (!own.prompter().chat_template())
      fail("the model has no chat template; load it with one, such as chatml");
    std::vector<std::string> warnings;
    const MarkedText prompt = own.prompter().render(chat_of(json), &warnings);
    for (const std::string& warning : warnings) api::warn(warning);
    if (tokens != nullptr) own_tokens = abi::buffer_of(own.tokenizer().encode_chat(prompt));
    if (text != nullptr) own_text = abi::buffer_of(prompt.bytes);
  });
  if (status != PUNA_OK) puna_buffer_free(&own_tokens);
  if (text != nullptr) *text = own_text;
  if (tokens != nullptr) *tokens = own_tokens;
  return status;
}

puna_status puna_render_template(const char* name_or_source, const char* json, puna_buffer* text) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(text, "text");
    const std::string given = abi::required_text(name_or_source, "name_or_source");
    const ChatRequest chat = chat_of(json);
    if (chat.constraint || chat.reasons || chat.continues_last_message)
      fail(
          "without a model, json takes only messages, tools, add_generation_prompt and "
          "chat_template_kwargs");
    const bool is_name = given.find('{') == std::string::npos;
    OrderedJson request = {{"messages", chat.messages},
                           {"add_generation_prompt", chat.adds_generation_prompt},
                           {"chat_template_kwargs", chat.variables}};
    if (!chat.tools.empty()) request["tools"] = chat.tools;
    out = abi::buffer_of(
        (is_name ? ChatTemplate::built_in(given, "") : ChatTemplate::from_source(given))
            .render(request)
            .bytes);
  });
}
