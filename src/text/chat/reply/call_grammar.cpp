#include "text/chat/reply/call_grammar.h"

#include <set>

#include "base/error.h"
#include "text/schema/schema.h"

namespace puna {
namespace {

using Arguments = CallSyntax::Arguments;

constexpr size_t kMostTools = 1024;
constexpr size_t kMostNameBytes = 256;
// The most arguments that may come in any order, each once: that takes a rule for every subset.
constexpr size_t kMostTracked = 5;

struct Tool {
  std::string name;
  OrderedJson schema;
  bool is_strict;
};

Tool read_tool(const OrderedJson& tool) {
  const OrderedJson function =
      tool.is_object() ? tool.value("function", OrderedJson()) : OrderedJson();
  if (!function.contains("name") || !function["name"].is_string())
    fail("function.name must be a string");
  const auto name = function["name"].get<std::string>();
  const auto is_markup = [](uint8_t byte) {
    return byte <= ' ' || std::string_view("\"\\<>[]{}").find(char(byte)) != std::string_view::npos;
  };
  if (name.empty() || name.size() > kMostNameBytes || std::ranges::any_of(name, is_markup)) {
    fail("the name {} must have 1 to {} bytes, with no space, quote or bracket", quote(name),
         kMostNameBytes);
  }
  OrderedJson schema = function.value("parameters", OrderedJson());
  if (!schema.is_object() && !schema.is_null()) fail("function.parameters must be a JSON object");
  if (schema.empty()) schema = {{"properties", OrderedJson::object()}};
  close_objects(schema);
  return {name, std::move(schema), function.value("strict", OrderedJson()) == true};
}

std::vector<Tool> chosen_tools(const ChatRequest& request) {
  if (request.tools.size() > kMostTools) fail("tools may have up to {} items", kMostTools);
  std::vector<Tool> tools;
  std::set<std::string> names;
  for (const OrderedJson& given : request.tools) {
    Tool tool =
        with_context(fmt::format("tools[{}]", names.size()), [&] { return read_tool(given); });
    if (!names.insert(tool.name).second) fail("two tools have the name {}", quote(tool.name));
    if (request.chosen_tools.empty() || std::ranges::count(request.chosen_tools, tool.name) > 0) {
      tools.push_back(std::move(tool));
    }
  }
  for (const std::string& name : request.chosen_tools) {
    if (!names.contains(name))
      fail("tool_choice names {}, which is not among the tools", quote(name));
  }
  return tools;
}

class CallGrammar {
 public:
  CallGrammar(const std::shared_ptr<Grammar>& grammar, const TokenTrie& tokens,
              const CallSyntax& syntax)
      : shared_(grammar), grammar_(*grammar), tokens_(tokens), syntax_(syntax) {}

  // The rule for one call of `tool`, from its name to its closing delimiter.
  Symbol call(const Tool& tool, ArgumentTypes& types, std::vector<std::string>& warnings) {
    SchemaOptions options{.relaxes = !tool.is_strict, .any_order = true};
    if (syntax_.arguments == Arguments::gemma) {
      options.raw_strings = {of(syntax_.value_closes), syntax_.value_closes[0].plain()};
    }
    SchemaRules rules(grammar_, tool.schema, options);
    const Symbol arguments =
        syntax_.arguments == Arguments::tagged
            ? tagged(rules.properties(), types)
            : grammar_.sequence({grammar_.text(few_spaces(grammar_.expressions)), rules.object()});
    for (const std::string& line : rules.relaxed()) {
      warnings.push_back(fmt::format("the tool {} is not strict, so this is not enforced: {}",
                                     quote(tool.name), line));
    }
    return grammar_.sequence(
        {grammar_.text(tool.name), of(syntax_.name_closes), arguments, of(syntax_.closes)});
  }

  Symbol of(const Delimiters& delimiters) {
    const auto [known, is_new] = symbols_.try_emplace(&delimiters);
    if (is_new) known->second = symbol_of(delimiters, grammar_);
    return known->second;
  }

 private:
  Expr raw_strings(Expr strings) {
    Expressions& all = grammar_.expressions;
    const Delimiter& close = syntax_.value_closes[0];
    if (close.controls().empty()) strings = all.both(strings, all.lacking({close.plain()}));
    if (!syntax_.pads_values) return strings;
    // The padding is optional, unless the string itself ends in a line feed.
    const Expr line_feed = all.bytes("\n");
    return all.either({all.sequence({strings, line_feed}),
                       all.without(strings, all.sequence({all.lacking({}), line_feed}))});
  }

  Symbol argument(const SchemaRules::Property& property) {
    const std::string ended = property.name + syntax_.key_closes[0].plain();
    if (ended.find(syntax_.key_closes[0].plain()) < property.name.size()) {
      fail("this model's syntax for calls cannot hold the name {}", quote(property.name));
    }
    std::vector<Symbol> values = {
        grammar_.sequence({of(syntax_.key_closes), grammar_.text(raw_strings(property.strings))})};
    if (property.others) {
      const Delimiters& key_closes =
          syntax_.other_key_closes.empty() ? syntax_.key_closes : syntax_.other_key_closes;
      values.push_back(grammar_.sequence(
          {of(key_closes), *property.others,
           grammar_.repeat(grammar_.text("\n"), 0, syntax_.pads_values ? 1 : 0)}));
    }
    return grammar_.sequence({of(syntax_.key_opens), grammar_.text(property.name),
                              grammar_.either(values), of(syntax_.value_closes)});
  }

  ArgumentType type_of(const SchemaRules::Property& property) {
    ArgumentType type{!grammar_.expressions.is_empty(property.strings)};
    if (!property.others) return type;
    type.admits_other = [whole = std::shared_ptr<const Grammar>(shared_), &tokens = tokens_,
                         others = *property.others](std::string_view json) {
      Grammar own = *whole;
      own.start = others;
      Matcher matcher(std::move(own), tokens);
      return matcher.take(json) && matcher.is_match();
    };
    return type;
  }

  // The rule for tagged arguments, in any order. Past kMostTracked arguments, only required ones
  // are tracked, so an optional one may repeat. Past that many required ones, their order is fixed.
  Symbol tagged(const std::vector<SchemaRules::Property>& properties, ArgumentTypes& types) {
    std::vector<Symbol> tracked;
    std::vector<Symbol> free;
    size_t required = 0;  // a mask over `tracked`
    for (const SchemaRules::Property& property : properties) {
      types[property.name] = type_of(property);
      if (property.is_required && tracked.size() < kMostTracked)
        required |= size_t{1} << tracked.size();
      (property.is_required || properties.size() <= kMostTracked ? tracked : free)
          .push_back(argument(property));
    }
    const Symbol any_free = grammar_.repeat(grammar_.either(free), 0);
    if (tracked.size() > kMostTracked) {
      std::vector<Symbol> parts = {any_free};
      for (const Symbol one : tracked) parts.insert(parts.end(), {one, any_free});
      return grammar_.sequence(std::move(parts));
    }
    std::vector<Symbol> rests(size_t{1} << tracked.size());  // indexed by the mask of those seen
    for (size_t seen = rests.size(); seen-- > 0;) {
      rests[seen] = grammar_.new_rule();
      if ((seen & required) == required) grammar_.add_alternative(rests[seen], {any_free});
      for (size_t i = 0; i < tracked.size(); ++i) {
        if ((seen >> i & 1) != 0) continue;
        grammar_.add_alternative(rests[seen], {any_free, tracked[i], rests[seen | size_t{1} << i]});
      }
    }
    return rests[0];
  }

  const std::shared_ptr<Grammar>& shared_;
  Grammar& grammar_;
  const TokenTrie& tokens_;
  const CallSyntax& syntax_;
  std::map<const Delimiters*, Symbol> symbols_;
};

}  // namespace

void check_tools(const ChatRequest& request) { chosen_tools(request); }

Symbol add_calls(const std::shared_ptr<Grammar>& grammar, const TokenTrie& tokens,
                 const ChatRequest& request, ReplyLayout& layout,
                 std::vector<std::string>& warnings) {
  const CallSyntax& syntax = layout.calls;
  CallGrammar rules(grammar, tokens, syntax);
  std::vector<Symbol> calls;
  for (const Tool& tool : chosen_tools(request)) {
    calls.push_back(with_context("the tool " + quote(tool.name), [&] {
      return rules.call(tool, layout.tools[tool.name], warnings);
    }));
  }
  const Symbol call = grammar->either(calls);
  const Symbol others = grammar->repeat(grammar->sequence({rules.of(syntax.next_opens), call}), 0,
                                        request.parallel_calls ? kUnbounded : 0);
  return grammar->sequence({rules.of(syntax.opens), call, others, rules.of(syntax.last_closes),
                            grammar->text(few_spaces(grammar->expressions))});
}

}  // namespace puna
