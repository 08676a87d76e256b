#include "runtime/scheduler/generate.h"

#include "base/error.h"

namespace puna {

Event generate(Scheduler& scheduler, std::vector<Token> prompt, const GenerateOptions& options,
               const Listener& listener) {
  PUNA_ASSERT(options.choices == 1);
  // The job outlives this call if the listener throws.
  const auto events = std::make_shared<std::vector<Event>>();
  scheduler.add(
      scheduler.prepare({{std::move(prompt)}, options, listener.cancel, [events](Event event) {
                           events->push_back(std::move(event));
                         }}));
  Event reply;
  while (!reply.finish) {
    scheduler.step();
    for (const Event& event : std::exchange(*events, {})) {
      if (listener.on_event) listener.on_event(event);
      reply.append(event);
    }
  }
  if (reply.finish == Finish::failed || reply.finish == Finish::refused) fail("{}", reply.detail);
  return reply;
}

}  // namespace puna
