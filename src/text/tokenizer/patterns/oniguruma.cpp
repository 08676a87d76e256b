#include "text/tokenizer/patterns/oniguruma.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"

namespace puna {
namespace {

constexpr std::string_view kWordMembers =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169})"
    R"(\x{1F170}-\x{1F189})";
// Outside brackets, Oniguruma's \w also takes Latin-1's superscripts and fractions.
constexpr std::string_view kLatin1Numbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

class Translator {
 public:
  explicit Translator(std::string_view pattern) : rest_(pattern) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_[0] == '{' && copy_interval()) continue;
      if (std::string_view("*+?").find(rest_[0]) == std::string_view::npos) atom_ = out_.size();
      if (take("\\")) {
        copy_escape(false);
      } else if (take("[")) {
        copy_class();
      } else if (take("(")) {
        open_group();
      } else {
        if (rest_[0] == ')' && !groups_.empty()) {
          atom_ = groups_.back();
          groups_.pop_back();
        }
        out_ += take_character();
      }
    }
    return out_;
  }

 private:
  [[noreturn]] void refuse(std::string_view construct) const {
    fail("{} is not supported in a regular expression", quote(construct));
  }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string_view take_bytes(size_t count) {
    if (count > rest_.size()) fail("the regular expression ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view take_character() {
    return take_bytes(rest_.empty() ? 1 : first_character(rest_).size);
  }

  std::string_view take_until(char end) {
    const std::string_view taken = take_bytes(rest_.find(end));
    rest_.remove_prefix(1);
    return taken;
  }

  void open_group() {
    groups_.push_back(out_.size());
    out_ += '(';
    for (const char* kind : {"?:", "?=", "?!", "?<=", "?<!", "?>", "?i:", "?-i:"}) {
      if (take(kind)) {
        out_ += kind;
        return;
      }
    }
    // In mid-pattern, the two dialects give (?i) different scopes.
    if (out_.size() == 1 && take("?i)")) {
      out_ += "?i)";
      groups_.pop_back();
    } else if (rest_.starts_with('?') || rest_.starts_with('*')) {
      refuse(fmt::format("({}", rest_.substr(0, 2)));
    }
  }

  // False for a brace that starts no interval, and so stands for itself.
  bool copy_interval() {
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == std::string_view::npos || rest_[close] != '}') return false;
    const std::string_view bounds = rest_.substr(1, close - 1);
    const auto commas = std::count(bounds.begin(), bounds.end(), ',');
    if (bounds.empty() || bounds == "," || commas > 1) return false;
    rest_.remove_prefix(close + 1);
    out_ += fmt::format("{{{}{}}}", bounds[0] == ',' ? "0" : "", bounds);
    // These repeat the interval, where PCRE2 would make it possessive or lazy.
    if (rest_.starts_with('+') || (commas == 0 && rest_.starts_with('?'))) {
      out_.insert(atom_, "(?:");
      out_ += ')';
    }
    return true;
  }

  // A class within a class is a union, so its members are copied without their brackets.
  void copy_class() {
    out_ += take("^") ? "[^" : "[";
    if (take("]")) out_ += "\\]";
    for (int depth = 1; depth > 0;) {
      for (const char* construct : {"[^", "[:", "&&"}) {
        if (rest_.starts_with(construct)) refuse(construct);
      }
      if (take("\\")) {
        copy_escape(true);
      } else if (take("[")) {
        ++depth;
        if (take("-")) out_ += "\\-";
      } else if (take("]")) {
        --depth;
      } else {
        if (rest_.starts_with("-]") || rest_.starts_with('^')) out_ += '\\';
        out_ += take_character();
      }
    }
    out_ += ']';
  }

  void copy_escape(bool in_class) {
    const std::string_view name = take_character();
    const char letter = name[0];
    const auto word = [](const char* negation) {
      return fmt::format("[{}{}{}]", negation, kWordMembers, kLatin1Numbers);
    };
    if (!std::isalnum(uint8_t(letter)) ||
        std::string_view("sSdDtnrfaeAzZ").find(letter) != std::string_view::npos) {
      out_ += fmt::format("\\{}", name);
    } else if (letter == 'v') {
      out_ += "\\x0B";
    } else if (letter == 'u') {
      out_ += fmt::format("\\x{{{}}}", take_bytes(4));
    } else if (letter == 'x' && take("{")) {
      out_ += fmt::format("\\x{{{}}}", take_until('}'));
    } else if (letter == 'x' && !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '7') {
      out_ += "\\x";  // a higher one is a byte to Oniguruma and a character to PCRE2
    } else if ((letter == 'p' || letter == 'P') && take("{")) {
      // PCRE2 takes a script's bare name to include the characters that it shares with others.
      const std::string_view property = take_until('}');
      const bool is_category = property.size() <= (property.starts_with('^') ? 3 : 2);
      out_ += fmt::format("\\{}{{{}{}}}", letter, is_category ? "" : "sc:", property);
    } else if (letter == 'w') {
      out_ += in_class ? std::string(kWordMembers) : word("");
    } else if (letter == 'W' && !in_class) {
      out_ += word("^");
    } else if (letter == 'b' && !in_class) {
      out_ += fmt::format("(?:(?<={0})(?!{0})|(?<!{0})(?={0}))", word(""));
    } else {
      refuse(fmt::format("\\{}", name));
    }
  }

  std::string_view rest_;
  std::string out_;
  size_t atom_ = 0;             // where in `out_` the last thing that can be repeated begins
  std::vector<size_t> groups_;  // where each open group begins
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view pattern) { return Translator(pattern).run(); }

}  // namespace puna
