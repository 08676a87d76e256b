#include "text/chat/fit/fitter.h"

#include <algorithm>

#include "text/chat/messages.h"
#include "text/chat/request.h"
#include "text/chat/tool_prompt.h"

namespace puna {
namespace {

// The levels of reasoning effort that APIs name, ascending.
constexpr std::array<std::string_view, 6> kEfforts = {"minimal", "low",   "medium",
                                                      "high",    "xhigh", "max"};

// Replaces a level that is not `accepted` by the nearest that is: the higher, if two are as near.
void fit_effort(OrderedJson& variables, const std::vector<size_t>& accepted,
                std::vector<std::string>& warnings) {
  const std::string given = string_at(variables, "reasoning_effort");
  const size_t level = std::ranges::find(kEfforts, given) - kEfforts.begin();
  if (level == kEfforts.size() || accepted.empty()) return;
  const size_t nearest = std::ranges::min(accepted, {}, [&](size_t other) {
    return other < level ? 2 * (level - other) + 1 : 2 * (other - level);
  });
  if (nearest == level) return;
  variables["reasoning_effort"] = kEfforts[nearest];
  warnings.push_back(fmt::format("the chat template has no reasoning effort '{}', so '{}' was used",
                                 given, kEfforts[nearest]));
}

}  // namespace

Fitter::Fitted Fitter::render_with(TemplateInput input, RewriteSet chosen,
                                   bool adds_generation_prompt) const {
  RewriteSet applied;
  const auto run = [&](Rewrite::Stage stage) {
    for (size_t i = 0; i < rewrites().size(); ++i) {
      if (chosen.test(i) && rewrites()[i].stage == stage) applied[i] = rewrites()[i].apply(input);
    }
  };
  const bool is_native = caps_.calls != nullptr && caps_.lists_tools;
  input.writes_calls_as_text = caps_.calls == nullptr;
  run(Rewrite::Stage::tools);
  ToolPrompt tool_prompt;
  if (input.writes_calls_as_text) tool_prompt.rewrite_history(input.messages);
  if (!is_native && !input.tools.empty() && !input.messages.empty()) {
    tool_prompt.describe(input.messages, input.tools, calls_, caps_.takes_system);
  }
  run(Rewrite::Stage::turns);
  const MarkedText prompt =
      template_.render(OrderedJson{{"messages", std::move(input.messages)},
                                   {"tools", is_native ? std::move(input.tools) : OrderedJson()},
                                   {"add_generation_prompt", adds_generation_prompt},
                                   {"chat_template_kwargs", std::move(input.variables)}});
  return {tool_prompt.with_delimiters(prompt), applied};
}

std::optional<Fitter::Fitted> Fitter::try_with(const TemplateInput& input, RewriteSet chosen,
                                               bool adds_generation_prompt) const {
  try {
    return render_with(input, chosen, adds_generation_prompt);
  } catch (const Misfit&) {
    return std::nullopt;
  }
}

// For a conversation that no probe foresaw: starts from every rewrite, and takes back each one that
// the template can do without, the most drastic first.
std::optional<Fitter::Fitted> Fitter::search(const TemplateInput& input, RewriteSet needed,
                                             const ChatRequest& request) const {
  const bool adds_generation_prompt = request.adds_generation_prompt;
  RewriteSet chosen = RewriteSet().set();
  std::optional<Fitted> best = try_with(input, chosen, adds_generation_prompt);
  for (size_t i = rewrites().size(); best && i-- > 0;) {
    if (request.cancel != nullptr && *request.cancel) fail("the request was cancelled");
    if (needed[i]) continue;
    chosen.reset(i);
    if (!best->applied[i]) continue;
    if (auto milder = try_with(input, chosen, adds_generation_prompt)) {
      best = std::move(milder);
    } else {
      chosen.set(i);
    }
  }
  return best;
}

Fitter::Needs Fitter::probe(bool has_tools) const {
  Needs found;
  // One rewrite may help only together with another, so this repeats until it finds no more.
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (size_t i = 0; i < rewrites().size(); ++i) {
      for (const auto& names : rewrites()[i].probes) {
        const TemplateInput input = probe_input(names, has_tools);
        if (found.rewrites[i] || try_with(input, found.rewrites)) continue;
        if (try_with(input, RewriteSet(found.rewrites).set(i))) {
          found.rewrites.set(i);
          has_grown = true;
        }
      }
    }
  }
  TemplateInput input = probe_input(std::array{"user"}, has_tools);
  for (size_t level = 0; level < kEfforts.size(); ++level) {
    input.variables["reasoning_effort"] = kEfforts[level];
    if (try_with(input, found.rewrites)) found.efforts.push_back(level);
  }
  return found;
}

const Fitter::Needs& Fitter::needs(bool has_tools) const {
  const size_t index = has_tools ? 1 : 0;
  std::call_once(is_probed_[index], [&] { needs_[index] = probe(has_tools); });
  return needs_[index];
}

MarkedText Fitter::render(OrderedJson messages, const ChatRequest& request,
                          std::vector<std::string>& warnings) const {
  // A model that sees tools tries to call them, in whatever words are left to it.
  const bool shows_tools = request.tool_choice != ChatRequest::ToolChoice::none;
  TemplateInput input{std::move(messages), shows_tools ? request.tools : OrderedJson::array(),
                      request.variables};
  if (request.reasons) {
    input.variables["enable_thinking"] = input.variables["thinking"] = *request.reasons;
  }
  try {
    return render_with(input, {}, request.adds_generation_prompt).prompt;
  } catch (const Misfit&) {
    if (request.strict) throw;
    const Needs& known = needs(!input.tools.empty());
    fit_effort(input.variables, known.efforts, warnings);
    std::optional<Fitted> fitted = try_with(input, known.rewrites, request.adds_generation_prompt);
    if (!fitted) fitted = search(input, known.rewrites, request);
    if (!fitted) throw;
    for (size_t i = 0; i < rewrites().size(); ++i) {
      if (fitted->applied[i]) {
        warnings.push_back(fmt::format("to fit the chat template, {}", rewrites()[i].warning));
      }
    }
    return std::move(fitted->prompt);
  }
}

}  // namespace puna
