// A reply in any syntax gives the same pieces however it is cut.
#include <cstdint>
#include <cstdlib>

#include "text/chat/reply/reply_parser.h"

using namespace puna;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 3) return 0;
  const auto calls = call_syntaxes();
  const size_t choice = data[0] % (calls.size() + 1);
  const ArgumentTypes types = {
      {"s", {}},
      {"n", {false, [](std::string_view) { return true; }}},
      {"m", {true, [](std::string_view json) { return json.size() > 1; }}}};
  const ReplyLayout layout{
      .start = ReplyLayout::Start(data[1] % 3),
      .reasoning = reasoning_syntaxes()[data[1] / 3 % reasoning_syntaxes().size()],
      .may_open_reasoning = true,
      .separates_reasoning = data[1] < 200,
      .calls = choice < calls.size() ? calls[choice] : generic_call_syntax(),
      .tools = {{"get", types}, {"get_all", types}}};
  const std::string_view reply(reinterpret_cast<const char*>(data) + 3, size - 3);
  const auto parse = [&](size_t step) {
    ReplyParser parser(layout);
    std::vector<ReplyPart> pieces;
    for (size_t at = 0; at < reply.size(); at += step) parser.push(reply.substr(at, step), pieces);
    parser.finish(pieces);
    return pieces;
  };
  if (parse(size) != parse(1 + data[2] % 8)) std::abort();
  return 0;
}
