// The pull, list and rm commands.
#include "base/error.h"
#include "base/json.h"
#include "base/numbers.h"
#include "cli/commands/commands.h"
#include "cli/hub_quantizing.h"
#include "cli/loading.h"
#include "cli/terminal/json_output.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {

void pull(const Arguments& args) {
  for (const std::string& name : args.names) {
    print(hub::pull(name, hub_quantizing(), download_events()).string() + "\n");
  }
}

void list(const Arguments& args) {
  const std::vector<hub::LocalModel> models = hub::list();
  if (args.json) {
    OrderedJson rows = OrderedJson::array();
    for (const hub::LocalModel& model : models) {
      rows.push_back({{"name", model.name}, {"bytes", model.bytes}, {"path", model.path.string()}});
    }
    print_json(rows);
    return;
  }
  if (models.empty()) note("There are no models yet; `puna pull owner/repo` downloads one.");
  size_t width = 0;
  for (const hub::LocalModel& model : models) width = std::max(width, model.name.size());
  for (const hub::LocalModel& model : models) {
    print(fmt::format("{:{}}  {:>9}\n", model.name, width, format_bytes(model.bytes)));
  }
}

void remove(const Arguments& args) {
  for (const std::string& name : args.names) {
    note(fmt::format("Removed {}, freeing {}", name, format_bytes(hub::remove(name))));
  }
}

}  // namespace puna::cli
