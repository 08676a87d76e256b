#pragma once

#include <string>
#include <vector>

#include "base/json.h"

// Changes to a conversation that do not depend on what its template accepts. A malformed message is
// left as it is, for the renderer to name.
namespace puna {

// Replaces each content part that is not text by a placeholder. Those in the user's newest message
// stay, and so are refused: the model must not answer as if it had seen them.
void replace_media(OrderedJson& messages, std::vector<std::string>& warnings);

// Names the keys of messages that neither Puna nor the template with this `source` reads.
void report_unread_keys(const OrderedJson& messages, std::string_view source,
                        std::vector<std::string>& warnings);

// Puts the result of a message's k-th tool call k + 1 places after it, since most templates pair
// them by position. A result finds its call by id, else by name, else by its place. Results that
// have no call come after those that have one.
void pair_results(OrderedJson& messages, std::vector<std::string>& warnings);

// A tool message that stands in for the result of `call`.
OrderedJson missing_result(const OrderedJson& call);

}  // namespace puna
