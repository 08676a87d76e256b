#include "serving/apis/hints.h"

#include <numeric>

#include "base/utf8.h"

namespace puna::serving {
namespace {

constexpr size_t kMostWarnings = 128;
constexpr size_t kLongestWarning = 400;
constexpr size_t kMostLoggedHints = 512;

// The constraints of OpenAI, Anthropic, Gemini, Cohere, Bedrock, Ollama, llama-server, vLLM,
// SGLang, TGI, transformers, TensorRT-LLM, LM Studio, KoboldCpp, TabbyAPI and
// text-generation-webui, as plain names.
constexpr std::string_view kConstraintNames[] = {
    // The reply's length.
    "maxtokens", "maxnewtokens", "maxcompletiontokens", "maxoutputtokens", "maxtokenstosample",
    "maxgenlen", "maxlength", "maxpredictedtokens", "maxtokencount", "npredict", "numpredict",
    "mintokens", "minnewtokens", "minlength", "maxtime", "tmaxpredictms", "nindent",
    "reasoningbudget", "reasoningbudgettokens", "thinkingbudget", "thinkingbudgettokens",
    "thinkingtokenbudget", "maxthinkingtokens", "budgettokens",
    // Where it stops.
    "stop", "stopsequence", "stopsequences", "stopstrings", "stoppingstrings", "stopwords",
    "stoptokens", "stoptokenids", "stopconditions", "endsequences", "antiprompt", "eostokenid",
    "ignoreeos", "ignoreeostoken", "baneostoken", "bypasseos", "usedefaultbadwordsids",
    // The tokens that it may have.
    "logitbias", "allowedtokens", "allowedtokenids", "badwords", "badwordsids", "badtokenids",
    "bannedtokens", "bannedstrings", "customtokenbans", "suppresstokens", "forcewordsids",
    "logitsprocessors", "customlogitprocessor",
    // Its form.
    "format", "responseformat", "outputformat", "responsemimetype", "jsonmode", "jsonobject",
    "structured", "structuredoutput", "structuredoutputs", "structuraltag", "choice", "choices",
    "constraint", "constraints", "responseprefix",
    // Its tool calls.
    "toolchoice", "allowedtools", "functions", "functioncall", "functioncallingconfig",
    // Media and sources, without which the reply would be to another question.
    "image", "images", "imagedata", "imageurl", "audio", "audiodata", "videodata", "multimodaldata",
    "documents"};
// Any name with one of these in it is a constraint too.
constexpr std::string_view kConstraintWords[] = {"guided", "grammar", "schema", "regex", "bnf"};
// A name that ends so is that of an object of more options.
constexpr std::string_view kWrapperEndings[] = {
    "body",     "options",  "params",  "parameters", "config",   "kwargs",   "args",      "ext",
    "settings", "sampling", "sampler", "generation", "decoding", "thinking", "reasoning", "text"};

bool is_switched_off(const OrderedJson& value) {
  if (value.is_number()) return value <= 0;
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return text.empty() || text == "none" || text == "auto" || text == "text" ||
           text == "text/plain";
  }
  return value.empty() || value == false || value == OrderedJson{{"type", "text"}};
}

bool is_constraint(const std::string& name, const OrderedJson& value) {
  if (name == "paralleltoolcalls") return value == false;
  // vLLM's guided_decoding_backend only chooses the library that enforces a constraint.
  if (name.ends_with("backend")) return false;
  // "none" and "auto" switch most fields off, but they can be a stop, a ban or a pattern too.
  const bool is_literal =
      value.is_string() && value != "" &&
      (name.starts_with("stop") || name.starts_with("ban") || name.starts_with("bad") ||
       name.find("regex") != std::string::npos || (name == "toolchoice" && value == "none"));
  // A budget of 0 forbids reasoning, and 0 is a token's id.
  const bool is_real_zero = value == 0 && (name.find("budget") != std::string::npos ||
                                           name.find("tokenid") != std::string::npos);
  if (!is_literal && !is_real_zero && is_switched_off(value)) return false;
  return std::ranges::count(kConstraintNames, name) > 0 ||
         std::ranges::any_of(kConstraintWords, [&](std::string_view word) {
           return name.find(word) != std::string::npos;
         });
}

// The fewest insertions, deletions and substitutions that turn one text into the other.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t substituted = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({substituted, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// "tools[12].type" becomes "tools[].type".
std::string without_indices(std::string_view field) {
  std::string name;
  for (const char letter : field.substr(0, kLongestFieldName)) {
    if (!name.ends_with('[') || letter < '0' || letter > '9') name += letter;
  }
  return name;
}

}  // namespace

void HintPolicy::log_once(std::string_view field, std::string_view nearest) const {
  const std::string name = without_indices(field);
  const std::lock_guard lock(mutex_);
  if (logged_.size() == kMostLoggedHints || !logged_.insert(name).second) return;
  log_(fmt::format("a request's field {} was ignored{}; --strict refuses such fields{}",
                   quote(name), nearest.empty() ? "" : fmt::format(" (is {} meant?)", nearest),
                   logged_.size() == kMostLoggedHints ? ", and no more will be logged" : ""));
}

bool Warnings::is_full() const { return list_.size() >= kMostWarnings; }

void Warnings::add(std::string_view warning) {
  if (is_full()) return;
  std::string text;
  while (!warning.empty() && text.size() < kLongestWarning) {
    const size_t size = first_character(warning).size;
    text += warning.substr(0, size);
    warning.remove_prefix(size);
  }
  if (!warning.empty()) text += "...";
  if (std::ranges::count(list_, text) > 0) return;
  list_.push_back(list_.size() + 1 < kMostWarnings ? text : "further warnings are left out");
}

void Warnings::add_hint(std::string_view field, std::string_view warning,
                        std::string_view nearest) {
  if (is_full()) return;
  add(warning);
  policy_->log_once(field, nearest);
}

std::string plain_name(std::string_view name) {
  std::string plain;
  for (const char letter : name.substr(0, kLongestFieldName)) {
    if (letter != '_' && letter != '-') plain += char(std::tolower(uint8_t(letter)));
  }
  return plain;
}

std::string_view nearest_name(std::string_view name, std::span<const std::string> known) {
  const std::string plain = plain_name(name);
  std::string_view nearest;
  size_t too_far = std::min<size_t>(plain.size() / 3, 3) + 1;
  for (const std::string& other : known) {
    if (plain.size() > other.size() + too_far) continue;
    const size_t distance = edit_distance(plain, plain_name(other));
    if (distance >= too_far) continue;
    too_far = distance;
    nearest = other;
  }
  return nearest;
}

std::optional<std::string> find_constraint(std::string_view key, const OrderedJson& value) {
  const std::string name = plain_name(key);
  const std::string shown(key.substr(0, kLongestFieldName));
  if (is_constraint(name, value)) return shown;
  const auto is_ending = [&](std::string_view ending) { return name.ends_with(ending); };
  if (!value.is_object() || std::ranges::none_of(kWrapperEndings, is_ending)) return std::nullopt;
  for (const auto& [inner_key, inner] : value.get_ref<const OrderedJson::object_t&>()) {
    if (const auto path = find_constraint(inner_key, inner)) return shown + "." + *path;
  }
  return std::nullopt;
}

}  // namespace puna::serving
