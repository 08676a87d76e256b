#include "cli/options/completion.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "text/chat/built_in.h"
#include "weights/hub/hub.h"
#include "weights/quant/format.h"

namespace puna::cli {
namespace {

class Offers {
 public:
  explicit Offers(std::string partial) : partial_(std::move(partial)) {}

  void add(const std::string& word, std::string_view help = "") {
    if (word.starts_with(partial_)) lines_ += fmt::format("{}\t{}\n", word, help);
  }

  void add_options(const CLI::App& command) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group().empty()) continue;  // hidden
      const std::string& help = option->get_description();
      for (const std::string& name : option->get_snames()) add("-" + name, help);
      for (const std::string& name : option->get_lnames()) add("--" + name, help);
    }
  }

  // By the type that the option's help shows.
  void add_values(const CLI::App& command, const CLI::Option& option) {
    const std::string type = option.check_name("MODEL") ? "MODEL" : option.get_type_name();
    if (type.starts_with("FILE")) paths_ = "files";
    if (type == "FOLDER") paths_ = "folders";
    if (type == "TYPE") {
      for (const Format* format : cache_formats())
        add(CLI::detail::to_lower(std::string(format->name)));
    }
    if (option.check_lname("chat-template")) {
      for (const std::string& name : built_in_template_names()) add(name);
    }
    for (const std::string& choice : CLI::detail::split(type, '|')) {
      if (choice == "MODEL") {
        add_downloaded_models();
        if (!command.check_name("pull") && !command.check_name("rm")) paths_ = "files";
      } else if (choice != type) {
        add(choice);
      }
    }
  }

  std::string text() const { return paths_ + "\n" + lines_; }

 private:
  void add_downloaded_models() {
    try {
      for (const hub::LocalModel& model : hub::list()) add(model.name, "Downloaded");
    } catch (const Error&) {
      // Files can still be offered, and `puna list` tells what is wrong with the cache.
    }
  }

  std::string partial_;
  std::string paths_ = "words";
  std::string lines_;
};

const CLI::Option* option_with_value(const CLI::App& command, const std::string& word) {
  const CLI::Option* option = word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
  return option != nullptr && option->get_items_expected_min() > 0 ? option : nullptr;
}

void offer_in_command(const CLI::App& command, std::span<const std::string> before,
                      const std::string& partial, Offers& offers) {
  const CLI::Option* waiting = nullptr;  // for its value
  bool options_ended = false;
  size_t texts = 0;
  for (const std::string& word : before) {
    if (std::exchange(waiting, nullptr) != nullptr) continue;
    if (options_ended || !word.starts_with('-')) {
      ++texts;
    } else {
      options_ended = word == "--";
      waiting = option_with_value(command, word);
    }
  }
  const auto positional =
      command.get_options([](const CLI::Option* option) { return option->get_positional(); });
  if (waiting != nullptr) {
    offers.add_values(command, *waiting);
  } else if (partial.starts_with('-') && !options_ended) {
    offers.add_options(command);
  } else if (texts < positional.size()) {
    offers.add_values(command, *positional[texts]);
  } else if (!positional.empty() && positional.back()->get_expected_max() > 1) {
    offers.add_values(command, *positional.back());
  } else if (!options_ended) {
    offers.add_options(command);
  }
}

}  // namespace

std::string complete(const CLI::App& program, std::span<const std::string> before,
                     const std::string& partial) {
  Offers offers(partial);
  if (before.empty() && partial.starts_with('-')) offers.add_options(program);
  for (const CLI::App* command : program.get_subcommands({})) {
    if (before.empty()) {
      offers.add(command->get_name(), command->get_description());
    } else if (command->get_name() == before[0]) {
      offer_in_command(*command, before.subspan(1), partial, offers);
    }
  }
  return offers.text();
}

}  // namespace puna::cli
