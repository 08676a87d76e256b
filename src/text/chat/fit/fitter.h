#pragma once

#include <array>
#include <bitset>
#include <mutex>

#include "text/chat/capabilities.h"
#include "text/chat/fit/rewrites.h"

namespace puna {

struct ChatRequest;

// Renders conversations with one template, and rewrites those that it rejects or would show only in
// part. It learns what the template accepts by rendering probes. Thread-safe.
class Fitter {
 public:
  // `calls` is the syntax of the model's tool calls. All three must outlive the Fitter.
  Fitter(const ChatTemplate& chat_template, const TemplateCapabilities& caps,
         const CallSyntax& calls)
      : template_(chat_template), caps_(caps), calls_(calls) {}

  // Renders `messages` with the tools and options of `request`, and adds a warning for each kind of
  // change. If nothing helps, it throws the template's error for the conversation as it was.
  MarkedText render(OrderedJson messages, const ChatRequest& request,
                    std::vector<std::string>& warnings) const;

 private:
  using RewriteSet = std::bitset<32>;  // by index in rewrites()

  // What the probes have shown.
  struct Needs {
    RewriteSet rewrites;
    std::vector<size_t> efforts;  // the levels of reasoning effort that are accepted, ascending
  };
  struct Fitted {
    MarkedText prompt;
    RewriteSet applied;  // the rewrites that changed something
  };

  Fitted render_with(TemplateInput input, RewriteSet chosen, bool adds_generation_prompt) const;
  std::optional<Fitted> try_with(const TemplateInput& input, RewriteSet chosen,
                                 bool adds_generation_prompt = true) const;
  std::optional<Fitted> search(const TemplateInput& input, RewriteSet needed,
                               const ChatRequest& request) const;
  Needs probe(bool has_tools) const;
  const Needs& needs(bool has_tools) const;

  const ChatTemplate& template_;
  const TemplateCapabilities& caps_;
  const CallSyntax& calls_;
  // Without tools and with them, for which a model may have two templates. Probed on first need.
  mutable std::array<std::once_flag, 2> is_probed_;
  mutable std::array<Needs, 2> needs_;
};

}  // namespace puna
