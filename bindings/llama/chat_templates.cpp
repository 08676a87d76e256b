#include <cstring>
#include <nlohmann/json.hpp>

#include "model.h"

using namespace puna::llama;

namespace {

// As in llama.cpp, BOS is left to llama_tokenize. EOS is needed, but no argument names a model.
nlohmann::json special_tokens_for(std::string_view source) {
  if (source.find("eos_token") == source.npos) return nlohmann::json::object();
  const std::optional<std::string> eos = eos_for_template(source);
  if (!eos) fail("this template uses eos_token, so it must be that of just one loaded model");
  return {{"eos_token", *eos}};
}

}  // namespace

int32_t llama_chat_apply_template(const char* name_or_source, const llama_chat_message* messages,
                                  size_t count, bool begins_reply, char* buffer, int32_t capacity) {
  return guarded(-1, [&] {
    const char* chosen = name_or_source != nullptr ? name_or_source : "chatml";
    nlohmann::json request = {{"messages", nlohmann::json::array()},
                              {"add_generation_prompt", begins_reply},
                              {"chat_template_kwargs", special_tokens_for(chosen)}};
    for (const llama_chat_message& message : array(messages, int64_t(count), "the chat")) {
      request["messages"].push_back({{"role", &required(message.role, "a role")},
                                     {"content", &required(message.content, "a content")}});
    }
    Buffer text;
    check(puna_render_template(chosen, request.dump().c_str(), &text));
    if (text.size > size_t(INT32_MAX)) fail("the prompt has {} bytes", text.size);
    if (buffer != nullptr && capacity > 0)
      std::memcpy(buffer, text.data, std::min(text.size + 1, size_t(capacity)));
    return int32_t(text.size);
  });
}

int32_t llama_chat_builtin_templates(const char** names, size_t capacity) {
  return guarded(0, [&] {
    const std::vector<std::string>& all = this_system().chat_templates;
    for (size_t i = 0; names != nullptr && i < std::min(capacity, all.size()); ++i)
      names[i] = all[i].c_str();
    return int32_t(all.size());
  });
}
