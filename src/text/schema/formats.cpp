#include "text/schema/formats.h"

#include <map>

#include "base/error.h"

namespace puna::schema {
namespace {

const std::string kHex = "[0-9a-fA-F]";
const std::string kEscape = "%" + kHex + "{2}";

std::string optional(const std::string& pattern) { return fmt::format("(?:{})?", pattern); }

// RFC 3339, without the year 0 and leap seconds, which most readers refuse.
std::string date() {
  const std::string fourth = "(?:0[48]|[2468][048]|[13579][26])";
  return R"((?:(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-)"
         R"((?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30))"
         R"(|(?:0[13578]|1[02])-31)|(?:\d\d)" +
         fourth + "|" + fourth + "00)-02-29)";
}

std::string time_of_day() {
  const std::string clock = R"((?:[01]\d|2[0-3]):[0-5]\d)";
  return clock + R"(:[0-5]\d(?:\.\d{1,15})?(?:[zZ]|[+-])" + clock + ")";
}

// RFC 3339, appendix A.
std::string duration() {
  const std::string time = R"(T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S))";
  return R"(P(?:(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D))" + optional(time) + "|" + time +
         R"(|\d+W))";
}

std::string ipv4() {
  const std::string octet = R"((?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return octet + R"((?:\.)" + octet + "){3}";
}

// RFC 3986, section 3.2.2: "::" stands for at least one of the eight groups.
std::string ipv6() {
  const std::string group = kHex + "{1,4}";
  const auto last = [&](int groups) {
    if (groups < 2) return groups == 0 ? std::string() : group;
    return fmt::format("(?:{0}:){{{1}}}(?:{0}:{0}|{2})", group, groups - 2, ipv4());
  };
  std::string pattern = "(?:" + last(8) + "|::" + last(7);
  for (int after = 0; after < 7; ++after) {
    pattern += fmt::format("|(?:{0}(?::{0}){{0,{1}}})?::{2}", group, 6 - after, last(after));
  }
  return pattern + ")";
}

// RFC 1123. No label has "--" in its third and fourth places, which RFC 5891 reserves. The counts
// keep a name within 253 characters.
std::string hostname() {
  const auto label = [](int most) {
    return fmt::format("{0}(?:{1}?{0}|{1}(?:{0}{1}|-{0}){1}{{0,{2}}}{0}|{1}{1}{0})?", "[a-zA-Z0-9]",
                       "[a-zA-Z0-9-]", most - 5);
  };
  return fmt::format(R"((?:{0}(?:\.{0}){{0,2}}|{0}(?:\.{1}){{3,7}}))", label(63), label(26));
}

// RFC 5321, without quoted names and address literals.
std::string email() {
  const std::string atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
  const std::string label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
  return fmt::format(R"({0}(?:\.{0})*@{1}(?:\.{1})+)", atom, label);
}

// RFC 3986. `letters` are those that RFC 3987 adds.
std::string uri(const std::string& letters, bool may_be_relative) {
  const auto one_of = [&](const std::string& more) {
    return "(?:[a-zA-Z0-9._~!$&'()*+,;=" + letters + more + "-]|" + kEscape + ")";
  };
  const std::string path = one_of(":@/") + "*";
  const std::string authority = "//" + optional(one_of(":") + "*@") + R"((?:\[)" + ipv6() +
                                R"(\]|)" + one_of("") + R"(*)(?::\d*)?)" + optional("/" + path);
  const std::string rooted = authority + "|/" + optional(one_of(":@") + path);
  std::string start = "[a-zA-Z][a-zA-Z0-9+.-]*:" + optional(rooted + "|" + one_of(":@") + path);
  if (may_be_relative) {
    start = optional(start + "|" + rooted + "|" + one_of("@") + "+" + optional("/" + path));
  }
  const std::string query = one_of(":@/?") + "*";
  return start + optional(R"(\?)" + query) + optional("#" + query);
}

// RFC 6570.
std::string uri_template() {
  const std::string name = R"((?:\w|)" + kEscape + ")+";
  const std::string variable = name + R"((?:\.)" + name + R"()*(?::[1-9]\d{0,3}|\*)?)";
  return R"((?:[!#$&(-;=?-\[\]_a-z~]|)" + kEscape + R"(|\{[+#./;?&]?)" + variable + "(?:," +
         variable + R"()*\})*)";
}

std::map<std::string_view, Language> make_formats() {
  const auto format = [](const std::string& pattern, const std::string& wide = "") {
    return Language{"^(?:" + pattern + ")$", wide};
  };
  const std::string letters = "\u00a0-\ud7ff";
  const std::string pointer = "(?:/(?:[^~/]|~[01])*)*";
  const std::string scheme = "^[a-zA-Z][a-zA-Z0-9+.-]*:";
  const std::string no_space = "^[^ ]*$";
  return {
      {"date", format(date(), R"(^\d{4}-\d\d-\d\d$)")},
      {"time", format(time_of_day(), R"(^\d\d:\d\d:\d\d)")},
      {"date-time", format(date() + "[tT]" + time_of_day(), R"(^\d{4}-\d\d-\d\d[tT ])")},
      {"duration", format(duration(), "^[pP]")},
      {"email", format(email(), "@")},
      {"idn-email", format(email(), "@")},
      {"hostname", format(hostname(), "^[a-zA-Z0-9.-]+$")},
      {"idn-hostname", format(hostname(), no_space)},
      {"ipv4", format(ipv4())},
      {"ipv6", format(ipv6())},
      {"uri", format(uri("", false), scheme)},
      {"uri-reference", format(uri("", true), no_space)},
      {"iri", format(uri(letters, false), scheme)},
      {"iri-reference", format(uri(letters, true), no_space)},
      {"uri-template", format(uri_template(), no_space)},
      {"uuid", format(fmt::format("{0}{{8}}(?:-{0}{{4}}){{3}}-{0}{{12}}", kHex))},
      {"json-pointer", format(pointer)},
      {"relative-json-pointer", format(R"((?:0|[1-9]\d*)(?:#|)" + pointer + ")", R"(^\d)")},
  };
}

}  // namespace

const Language* find_format(std::string_view name) {
  static const auto kFormats = make_formats();
  if (name == "regex") fail("the format \"regex\" cannot be enforced");
  const auto found = kFormats.find(name);
  return found == kFormats.end() ? nullptr : &found->second;
}

}  // namespace puna::schema
