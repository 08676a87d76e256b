#include "serving/requests/billing_header.h"

#include "base/text.h"

namespace puna::serving {
namespace {

constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

// Returns true if the text held nothing else. The prompt may follow the last pair on its line.
bool remove_from_text(OrderedJson& json) {
  if (!json.is_string()) return false;
  auto& text = json.get_ref<std::string&>();
  const size_t start = text.find(kBillingHeader);
  if (start == std::string::npos || (start > 0 && text[start - 1] != '\n')) return false;
  std::string_view rest = std::string_view(text).substr(start + kBillingHeader.size());
  for (bool has_more = true; has_more;) {
    rest = trim_start(rest, " ");
    const std::string_view pair = rest.substr(0, rest.find_first_of("; \r\n"));
    if (pair.find('=') == std::string_view::npos) break;
    rest.remove_prefix(pair.size());
    has_more = rest.starts_with(';');
    if (has_more) rest.remove_prefix(1);
  }
  text.erase(start, text.size() - start - trim_start(rest).size());
  return text.empty();
}

// The same for a message's content, which is a text or a list of parts.
bool remove_from_content(OrderedJson& content) {
  if (!content.is_array()) return remove_from_text(content);
  for (size_t i = 0; i < content.size(); ++i) {
    if (content[i].contains("text") && remove_from_text(content[i]["text"])) {
      content.erase(i);
      return content.empty();
    }
  }
  return false;
}

}  // namespace

void remove_billing_header(OrderedJson& messages) {
  if (!messages.is_array()) return;
  for (size_t i = 0; i < messages.size(); ++i) {
    OrderedJson& message = messages[i];
    if (!message.contains("role") || !message.contains("content")) continue;
    if (message["role"] != "system" && message["role"] != "developer") continue;
    if (remove_from_content(message["content"]) && messages.size() > 1) {
      messages.erase(i);
      return;
    }
  }
}

}  // namespace puna::serving
