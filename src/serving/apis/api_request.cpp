#include "serving/apis/api_request.h"

#include "base/percent_coding.h"
#include "serving/apis/surrogates.h"

namespace puna::serving {
namespace {

constexpr auto kPingInterval = std::chrono::seconds(15);

void gather_texts(const OrderedJson& json, std::string& texts) {
  if (json.is_string()) texts += json.get_ref<const std::string&>();
  if (!json.is_structured()) return;
  for (const OrderedJson& item : json) gather_texts(item, texts);
}

std::optional<std::string> query_value(std::string_view url, std::string_view name) {
  for (size_t at = url.find('?'); at != std::string_view::npos; at = url.find('&', at + 1)) {
    const std::string_view pair = url.substr(at + 1, url.find('&', at + 1) - at - 1);
    if (pair.substr(0, pair.find('=')) != name || pair.size() == name.size()) continue;
    std::string value(pair.substr(name.size() + 1));
    std::ranges::replace(value, '+', ' ');
    return percent_decoded(value);
  }
  return std::nullopt;
}

}  // namespace

void ApiRequest::mend(std::string& text) {
  if (is_strict || !replace_lone_surrogates(text)) return;
  warnings.add("the request has half of a surrogate pair, which was replaced with U+FFFD");
}

Fields& ApiRequest::fields() { return fields_ ? *fields_ : fields_.emplace(body_, "", &warnings); }

const ServedModel& ApiRequest::model(std::optional<Ability> ability) {
  const std::optional<std::string> name = fields().text("model");
  const ServedModel& found = catalog.find(name ? name : query_value(url, "model"), ability);
  std::string texts;
  gather_texts(body_, texts);
  if (auto notice = left_out_notice(found.tokenizer, texts)) warnings.add(*notice);
  return found;
}

std::unique_ptr<Completion> ApiRequest::start(const CompletionRequest& request) {
  for (const std::string& warning : request.warnings) warnings.add(warning);
  fields().end();
  auto completion = std::make_unique<Completion>(*this, request);
  if (streams && stream != nullptr) stream->begin();
  return completion;
}

std::optional<Event> ApiRequest::next_event(Completion& completion,
                                            const std::function<void()>& on_ping) const {
  while (!completion.is_finished()) {
    if (std::optional<Event> event = completion.next(kPingInterval)) return event;
    if (streams) stream->ping();
    if (on_ping) on_ping();
  }
  return std::nullopt;
}

OrderedJson ApiRequest::with_warnings(OrderedJson json) {
  OrderedJson& first = json.is_array() && !json.empty() ? json[0] : json;
  if (!warnings.list().empty() && first.is_object()) first["warnings"] = warnings.take();
  return json;
}

void ApiRequest::send_event(OrderedJson event) {
  if (streams) stream->send(with_warnings(std::move(event)));
}

}  // namespace puna::serving
