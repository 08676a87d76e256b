#include "text/grammar/parsers/lark.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "base/error.h"
#include "text/grammar/parsers/cursor.h"

namespace puna {
namespace {

constexpr size_t kMaxLarkBytes = 16'384;  // of the grammar, and of its regex
constexpr size_t kMaxLarkNesting = 40;

// Terminals that `%import common.NAME` brings, as Lark's common.lark defines them.
constexpr std::pair<std::string_view, std::string_view> kCommonTerminals[] = {
    {"DIGIT", "[0-9]"},
    {"HEXDIGIT", "[0-9a-fA-F]"},
    {"INT", "[0-9]+"},
    {"SIGNED_INT", "[+-]?[0-9]+"},
    {"NUMBER", R"((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"},
    {"SIGNED_NUMBER", R"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"},
    {"ESCAPED_STRING", R"("(?:[^"\\\n]|\\.)*")"},
    {"LCASE_LETTER", "[a-z]"},
    {"UCASE_LETTER", "[A-Z]"},
    {"LETTER", "[a-zA-Z]"},
    {"WORD", "[a-zA-Z]+"},
    {"CNAME", "[_a-zA-Z][_a-zA-Z0-9]*"},
    {"WS_INLINE", R"([ \t]+)"},
    {"WS", R"([ \t\f\r\n]+)"},
    {"CR", R"(\r)"},
    {"LF", R"(\n)"},
    {"NEWLINE", R"((?:\r?\n)+)"},
};

class LarkReader : SourceCursor {
 public:
  explicit LarkReader(std::string_view source) : SourceCursor(source) {}

  std::string translate() {
    if (source_.size() > kMaxLarkBytes) fail("it has more than {} bytes", kMaxLarkBytes);
    for (skip_blank_lines(); !at_end(); skip_blank_lines()) {
      if (skip("%")) {
        read_import();
      } else {
        read_rule();
      }
      skip_blanks();
      if (!at_end() && !skip("\n")) reject("this is not Lark that Puna knows");
    }
    expand("start");
    return regex_;
  }

 private:
  // Text of a regex, or the name of a rule.
  struct Piece {
    std::string text;
    bool is_name = false;
  };
  using Pieces = std::vector<Piece>;

  [[noreturn]] void reject(std::string_view problem) const {
    fail("line {}: {}", 1 + std::ranges::count(source_.substr(0, at_), '\n'), problem);
  }

  // Spaces, and a comment up to its line feed.
  void skip_blanks() {
    while (sees_one_of(" \t\r")) ++at_;
    if (skip("//") || skip("#")) at_ = std::min(source_.find('\n', at_), source_.size());
  }

  void skip_blank_lines() {
    for (skip_blanks(); skip("\n");) skip_blanks();
  }

  bool sees_name() const {
    return sees_one_of("_") || (!at_end() && std::isalnum(uint8_t(source_[at_])) != 0);
  }

  std::string name() {
    skip_blanks();
    const size_t start = at_;
    while (sees_name()) ++at_;
    if (at_ == start) reject("a name is missing");
    return std::string(source_.substr(start, at_ - start));
  }

  Pieces& define(const std::string& rule) {
    const auto [place, is_new] = rules_.try_emplace(rule);
    if (!is_new) reject(quote(rule) + " is defined twice");
    return place->second;
  }

  void read_import() {
    if (const std::string directive = name(); directive != "import") {
      reject(fmt::format("{} is not supported", quote("%" + directive)));
    }
    if (name() != "common" || !skip(".")) reject("only common.NAME can be imported");
    const std::string terminal = name();
    const auto* found = std::ranges::find_if(
        kCommonTerminals, [&](const auto& common) { return common.first == terminal; });
    if (found == std::end(kCommonTerminals)) reject(quote(terminal) + " cannot be imported");
    skip_blanks();
    define(skip("->") ? name() : terminal) = {{std::string(found->second)}};
  }

  void read_rule() {
    while (sees_one_of("?!")) ++at_;  // these shape only the parse tree
    Pieces& pieces = define(name());
    if (skip(".")) name();  // a priority
    skip_blanks();
    if (!skip(":")) reject("a rule needs a colon after its name");
    if (alternatives(pieces, 0) > 1) group(pieces, 0);
  }

  static void group(Pieces& pieces, size_t start) {
    pieces.insert(pieces.begin() + ptrdiff_t(start), {"(?:"});
    pieces.push_back({")"});
  }

  // Returns how many there were.
  int alternatives(Pieces& pieces, size_t depth) {
    if (depth > kMaxLarkNesting) reject("groups nest too deeply");
    for (int count = 1;; ++count) {
      for (skip_blanks(); !at_end() && !sees_one_of("|)]\n"); skip_blanks()) {
        if (skip("->")) {
          name();  // an alias in the parse tree
        } else {
          repeated_atom(pieces, depth);
        }
      }
      const size_t line_end = at_;
      skip_blank_lines();
      if (!skip("|")) {
        at_ = line_end;
        return count;
      }
      pieces.push_back({"|"});
    }
  }

  void repeated_atom(Pieces& pieces, size_t depth) {
    const size_t start = pieces.size();
    const bool is_group = sees_one_of("(/");
    atom(pieces, depth);
    skip_blanks();
    std::string counts;
    if (sees_one_of("?*+")) {
      counts = source_.substr(at_++, 1);
    } else if (skip("~")) {
      const int least = count();
      counts = fmt::format("{{{},{}}}", least, skip("..") ? count() : least);
    } else {
      return;
    }
    if (!is_group) group(pieces, start);
    pieces.push_back({std::move(counts)});
  }

  int count() {
    skip_blanks();
    const std::optional<int32_t> value = take_number();
    if (!value) reject("a count is missing");
    skip_blanks();
    return *value;
  }

  void atom(Pieces& pieces, size_t depth) {
    const size_t start = pieces.size();
    if (const bool is_optional = skip("["); is_optional || skip("(")) {
      alternatives(pieces, depth + 1);
      if (!skip(is_optional ? "]" : ")")) reject("a bracket is not closed");
      group(pieces, start);
      if (is_optional) pieces.push_back({"?"});
    } else if (skip("/")) {
      pieces.push_back({"(?:" + literal('/') + ")"});
    } else if (skip("\"")) {
      const std::string text = literal('"');
      pieces.push_back({skip("..\"") ? fmt::format("[{}-{}]", text, literal('"')) : text});
    } else {
      pieces.push_back({name(), true});
    }
  }

  // A regex or a string up to `close`, as a regex. Both have the escapes of a regex.
  std::string literal(char close) {
    const std::string_view special = close == '"' ? "^$.|?*+()[]{}-" : "";
    std::string text;
    while (!skip({&close, 1})) {
      if (skip("\\") || sees_one_of(special)) text += '\\';
      if (at_end() || sees_one_of("\n")) reject("a string or a regex is not closed");
      text += source_[at_++];
    }
    if (sees_name()) reject("a flag on a string or a regex is not supported");
    return text;
  }

  void expand(const std::string& rule) {
    const auto found = rules_.find(rule);
    if (found == rules_.end()) fail("{} is not defined", quote(rule));
    if (std::ranges::count(open_rules_, rule) > 0) fail("{} refers to itself", quote(rule));
    if (open_rules_.size() > kMaxLarkNesting) fail("its rules nest too deeply");
    open_rules_.push_back(rule);
    for (const Piece& piece : found->second) {
      if (++expanded_pieces_ > kMaxLarkBytes || regex_.size() > kMaxLarkBytes) {
        fail("it has more than {} bytes as a regex", kMaxLarkBytes);
      }
      if (piece.is_name) {
        expand(piece.text);
      } else {
        regex_ += piece.text;
      }
    }
    open_rules_.pop_back();
  }

  std::map<std::string, Pieces> rules_;
  std::vector<std::string> open_rules_;  // those being expanded, outermost first
  size_t expanded_pieces_ = 0;
  std::string regex_;
};

}  // namespace

std::string lark_to_regex(std::string_view source) { return LarkReader(source).translate(); }

}  // namespace puna
