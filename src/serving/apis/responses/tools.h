#pragma once

#include <map>

#include "serving/apis/fields.h"
#include "text/chat/request.h"

namespace puna::serving::openai {

// The tools of a Responses request. Chat templates know only functions in one flat list, so each
// tool becomes a function, and this class maps the model's calls back.
class ToolSet {
 public:
  enum class Kind { function, custom, search };
  // A tool as the client knows it.
  struct Tool {
    Kind kind = Kind::function;
    std::string name;
    std::string name_space;  // empty if it has none
  };

  // Starts with the request's own `tools`.
  explicit ToolSet(Fields& request) { add(request); }

  // Adds the list `holder.tools`. With `may_repeat`, a tool that it has already is passed over.
  void add(Fields& holder, bool may_repeat = false);
  // Gives `chat` the functions, and the request's `tool_choice` among them.
  void offer(Fields& fields, ChatRequest& chat) const;

  // The name by which the model knows a tool, even one that is no longer offered.
  std::string function_name(const std::string& name_space, const std::string& name) const;
  const Tool& tool_of(const std::string& function_name) const { return tools_.at(function_name); }

 private:
  // `preface` goes before the tool's description.
  void add_tool(Fields& tool, const std::string& name_space, const std::string& preface,
                bool may_repeat);

  OrderedJson functions_ = OrderedJson::array();
  std::map<std::string, Tool> tools_;  // by function name
  std::string demanded_;               // the name in tool_choice, or its mode
  std::string built_in_type_;          // of a tool that was left out
};

// A custom tool takes free text, which the model writes as the one argument of its function.
OrderedJson custom_arguments(const std::string& input);

// Decodes that text from the JSON of the arguments, as it arrives.
class CustomInputDecoder {
 public:
  // Returns the text that these bytes complete.
  std::string add(std::string_view arguments);

 private:
  int quotes_ = 0;       // seen so far: the text lies between the third and the fourth
  std::string pending_;  // JSON that ends inside an escape
};

}  // namespace puna::serving::openai
