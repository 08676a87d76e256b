#include "text/chat/fit/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>

#include "base/error.h"
#include "text/chat/messages.h"

namespace puna {
namespace {

// A request chooses its part types and keys, so the warnings name only this many of each.
constexpr size_t kMostNamed = 8;

// Maps the names that APIs have for one kind of part, such as image_url and input_image, to one.
std::string kind_of_part(const std::string& type) {
  for (const char* kind : {"image", "audio", "video", "file"}) {
    if (type.find(kind) != std::string::npos) return kind;
  }
  return type;
}

// The text of a part that is text under another name, such as input_text or refusal.
const OrderedJson* text_of_part(const OrderedJson& part, const std::string& type) {
  if (type != "refusal" && !type.ends_with("_text")) return nullptr;
  const auto text = part.find(type == "refusal" ? "refusal" : "text");
  return text != part.end() && text->is_string() ? &*text : nullptr;
}

// Finds the tool message that answers each call.
class Pairing {
 public:
  explicit Pairing(const OrderedJson& messages)
      : messages_(messages), results_(messages.size()), is_paired_(messages.size()) {
    for (size_t i = 0; i < messages.size();) {
      size_t end = i;
      while (end < messages.size() && has_role(messages[end], "tool")) ++end;
      if (end > i) {
        pair_run(i, end);
        i = end;
      } else {
        add_calls(i++);
      }
    }
  }

  // For each call of a message, the index of its result.
  const std::vector<std::optional<size_t>>& results(size_t message) const {
    return results_[message];
  }
  bool is_paired(size_t message) const { return is_paired_[message]; }

 private:
  struct Place {
    size_t message;
    size_t call;
  };
  using Waiting = std::deque<Place>;

  void add_calls(size_t message) {
    const OrderedJson& calls = tool_calls(messages_[message]);
    // Only an id reaches back past the latest run of assistant messages.
    if (has_role(messages_[message], "assistant") &&
        (message == 0 || !has_role(messages_[message - 1], "assistant"))) {
      by_name_.clear();
      by_place_.clear();
    }
    results_[message].resize(calls.size());
    for (size_t call = 0; call < calls.size(); ++call) {
      if (const std::string id = string_at(calls[call], "id"); !id.empty()) {
        Waiting& same_id = by_id_[id];
        // Some clients number the calls anew in each turn.
        if (!same_id.empty() &&
            (by_place_.empty() || same_id.back().message < by_place_[0].message)) {
          same_id.clear();
        }
        same_id.push_back({message, call});
      }
      by_name_[call_name(calls[call])].push_back({message, call});
      by_place_.push_back({message, call});
    }
  }

  // Gives `result` to the first of these calls that has none.
  void answer(Waiting& calls, size_t result) {
    for (; !calls.empty() && !is_paired_[result]; calls.pop_front()) {
      std::optional<size_t>& slot = results_[calls.front().message][calls.front().call];
      if (slot) continue;
      slot = result;
      is_paired_[result] = true;
    }
  }

  // Pairs the tool messages from `begin` to `end`, the surest matches first.
  void pair_run(size_t begin, size_t end) {
    std::vector<size_t> without_id;
    for (size_t i = begin; i < end; ++i) {
      const auto calls = by_id_.find(string_at(messages_[i], "tool_call_id"));
      // Calls that share an id may still differ in name.
      if (calls == by_id_.end() ||
          (calls->second.size() > 1 && by_name_.contains(string_at(messages_[i], "name")))) {
        without_id.push_back(i);
      } else {
        answer(calls->second, i);
      }
    }
    std::vector<size_t> without_name;
    for (const size_t i : without_id) {
      const auto calls = by_name_.find(string_at(messages_[i], "name"));
      if (calls == by_name_.end()) {
        without_name.push_back(i);
      } else {
        answer(calls->second, i);
      }
    }
    if (begin == 0 || !has_role(messages_[begin - 1], "assistant")) return;
    // Where other results have their calls' ids, one with an unknown id is for none of these calls.
    const bool uses_ids = without_id.size() < end - begin;
    for (const size_t i : without_name) {
      if (!uses_ids || string_at(messages_[i], "tool_call_id").empty()) answer(by_place_, i);
    }
  }

  const OrderedJson& messages_;
  std::vector<std::vector<std::optional<size_t>>> results_;
  std::vector<bool> is_paired_;
  std::map<std::string, Waiting> by_id_;
  std::map<std::string, Waiting> by_name_;
  Waiting by_place_;
};

}  // namespace

void replace_media(OrderedJson& messages, std::vector<std::string>& warnings) {
  const OrderedJson* newest = nullptr;
  for (const OrderedJson& message : messages) {
    if (has_role(message, "user")) newest = &message;
  }
  std::set<std::string> kinds;
  for (OrderedJson& message : messages) {
    if (!message.contains("content")) continue;
    OrderedJson& content = message["content"];
    if (has_role(message, "tool") && !content.is_null() && !content.is_string() &&
        !content.is_array()) {
      content = to_text(content);
    }
    if (!content.is_array()) continue;
    OrderedJson parts = OrderedJson::array();
    for (OrderedJson& part : content) {
      const std::string type = string_at(part, "type");
      if (const OrderedJson* text = text_of_part(part, type)) {
        parts.push_back(text_part(text->get<std::string>()));
      } else if (type.empty() && has_role(message, "tool")) {
        parts.push_back(text_part(part.is_string() ? part.get<std::string>() : to_text(part)));
      } else if (type.empty() || type == "text" || &message == newest) {
        parts.push_back(std::move(part));
      } else {
        const std::string kind = kind_of_part(type);
        if (kinds.size() < kMostNamed) kinds.insert(kind);
        // A model would copy a placeholder for its reasoning into its next reply.
        if (kind.ends_with("thinking") || kind == "reasoning") continue;
        parts.push_back(text_part(fmt::format("[{} omitted]", kind)));
      }
    }
    content = std::move(parts);
  }
  for (const std::string& kind : kinds) {
    warnings.push_back(fmt::format(
        "the model reads only text, so each {} part of the history was omitted", quote(kind)));
  }
}

void report_unread_keys(const OrderedJson& messages, std::string_view source,
                        std::vector<std::string>& warnings) {
  std::set<std::string> unread;
  std::set<std::string> seen;
  for (const OrderedJson& message : messages) {
    if (!message.is_object()) continue;
    for (const auto& [key, value] : message.get_ref<const OrderedJson::object_t&>()) {
      if (value.empty() || is_message_key(key) || seen.size() == 4 * kMostNamed) continue;
      if (seen.insert(key).second && source.find(key) == std::string_view::npos &&
          unread.size() < kMostNamed) {
        unread.insert(key);
      }
    }
  }
  for (const std::string& key : unread) {
    warnings.push_back(fmt::format(
        "the key {} of a message was ignored: the chat template does not read it", quote(key)));
  }
}

OrderedJson missing_result(const OrderedJson& call) {
  OrderedJson result = {{"role", "tool"}, {"name", call_name(call)}, {"content", "[no result]"}};
  if (const std::string id = string_at(call, "id"); !id.empty()) result["tool_call_id"] = id;
  return result;
}

void pair_results(OrderedJson& messages, std::vector<std::string>& warnings) {
  const Pairing pairing(messages);
  OrderedJson ordered = OrderedJson::array();
  bool has_moved = false;
  bool has_filled = false;
  size_t latest = 0;
  const auto take = [&](size_t index) {
    has_moved |= index < std::exchange(latest, index);
    ordered.push_back(std::move(messages[index]));
  };
  for (size_t i = 0; i < messages.size(); ++i) {
    if (pairing.is_paired(i)) continue;
    const OrderedJson calls = tool_calls(messages[i]);
    const auto& results = pairing.results(i);
    take(i);
    if (calls.empty()) continue;
    size_t next = i + 1;
    while (next < messages.size() && pairing.is_paired(next)) ++next;
    // A call without a result needs a stand-in only if another result would slip into its place.
    size_t count = calls.size();
    if (next == messages.size() || !has_role(messages[next], "tool")) {
      while (count > 0 && !results[count - 1]) --count;
    }
    for (size_t call = 0; call < count; ++call) {
      if (const std::optional<size_t> result = results[call]) {
        take(*result);
        const std::string id = string_at(calls[call], "id");
        if (!id.empty() && string_at(ordered.back(), "tool_call_id").empty()) {
          ordered.back()["tool_call_id"] = id;
        }
      } else {
        ordered.push_back(missing_result(calls[call]));
        has_filled = true;
      }
    }
  }
  messages = std::move(ordered);
  if (has_moved) warnings.emplace_back("tool results were put in the order of their calls");
  if (has_filled) warnings.emplace_back("a tool call had no result, so it got a placeholder");
}

}  // namespace puna
