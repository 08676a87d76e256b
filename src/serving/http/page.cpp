#include <fmt/core.h>

#include "page_text.h"
#include "serving/apis/writing.h"
#include "serving/http/message.h"

namespace puna::serving {

HttpResponse chat_page(int status) {
  constexpr std::string_view kBlank = "nonce=\"\"";
  const std::string nonce = random_id("");
  std::string page(kPageText);
  for (size_t at = 0; (at = page.find(kBlank, at)) != std::string::npos;) {
    page.insert(at + kBlank.size() - 1, nonce);
  }
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  return {status,
          "text/html; charset=utf-8",
          std::move(page),
          {{"Content-Security-Policy", policy}, {"Referrer-Policy", "same-origin"}}};
}

}  // namespace puna::serving
