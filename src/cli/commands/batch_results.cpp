#include "cli/commands/batch_results.h"

#include <fstream>
#include <set>

#include "base/error.h"

namespace puna::cli {
namespace {

constexpr std::string_view kLineStart = R"({"id":"batch_req_)";

[[noreturn]] void refuse_foreign_line(const std::string& name) {
  fail(
      "{} is not the result of one of these requests with this model and these options; give "
      "another -o, or delete that file",
      name);
}

// Whether an error line may be that of a request which the user has mended since. A line that could
// not be read has neither a response nor a custom_id, whatever it has now.
bool may_be_mended(const OrderedJson& result, const std::set<std::string>& custom_ids) {
  const OrderedJson custom_id = result.value("custom_id", OrderedJson());
  return custom_ids.contains(to_text(custom_id)) ||
         (custom_id.is_null() && result.value("response", OrderedJson()).is_null());
}

void check_older_than(const Path& results, const std::vector<Path>& inputs) {
  for (const Path& input : inputs) {
    if (status_change_time(input) <= modified_time(results)) continue;
    fail(
        "{0} has results of Puna 0.1, and {1} is newer than those; give another -o, or run `touch "
        "{0}` if that file's contents are still the same",
        results.string(), input.string());
  }
}

}  // namespace

BatchResults::BatchResults(const Path& path, const BatchKeys& keys) : path_(path) {
  const std::optional<int> descriptor = descriptor_named(path);
  file_ = descriptor ? open_descriptor(*descriptor) : open_file(path, OpenMode::append);
  if (!file_) fail("cannot write {}: {}", path.string(), system_reason());
  // Each result is one write, so that a log on the same descriptor cannot cut into it.
  std::setvbuf(file_.get(), nullptr, _IONBF, 0);
  is_regular_ = !descriptor && is_regular_file(path);
  if (!is_regular_) return;
  if (is_open_as(stderr, path)) fail("{} gets the log too; send stderr elsewhere", path.string());
  if (!try_lock(file_.get()) || is_deleted(file_.get()))
    fail("another batch is writing {}", path.string());
  read_earlier(keys);
  if (file_size(path) != end_) std::filesystem::resize_file(path, end_);
}

void BatchResults::read_earlier(const BatchKeys& keys) {
  std::map<std::string_view, size_t> requests;
  std::set<std::string> custom_ids;
  for (size_t i = 0; i < keys.ids.size(); ++i) {
    requests.insert({{keys.ids[i], i}, {keys.early_ids[i], i}});
    custom_ids.insert(to_text(keys.custom_ids[i]));
  }
  std::ifstream lines(path_, std::ios::binary);
  if (!lines) fail("cannot read {}: {}", path_.string(), system_reason());
  std::optional<std::string> strange_error;  // the first that no request accounts for
  bool has_success = false;
  bool has_early_id = false;
  size_t number = 1;
  for (std::string line; std::getline(lines, line); end_ += line.size() + 1, ++number) {
    // An interruption may have cut the last line.
    const bool is_ours = line.starts_with(kLineStart) || kLineStart.starts_with(line);
    if (lines.eof() && is_ours && !Json::accept(line)) break;
    if (!lines.eof() && line.find_first_not_of(" \r") == std::string::npos) continue;
    const std::string name = fmt::format("line {} of {}", number, path_.string());
    const size_t start = line.find(kLineStart);
    if (start > 3) refuse_foreign_line(name);  // only a byte-order mark may come before it
    const OrderedJson result = parse_ordered_json(line, name);
    const auto request = requests.find(result.value("id", ""));
    if (!result.value("error", OrderedJson()).is_null()) {  // so it is tried again
      if (!strange_error && !may_be_mended(result, custom_ids)) strange_error = name;
    } else if (request == requests.end()) {
      refuse_foreign_line(name);
    } else {
      has_success = true;
      has_early_id = has_early_id || request->first != keys.ids[request->second];
      if (!lines.eof()) places_[request->second] = {end_ + start, line.size() + 1 - start};
    }
    if (lines.eof()) break;
  }
  // Beside this job's successes, such an error is of a request that the user has taken out.
  if (strange_error && !has_success) refuse_foreign_line(*strange_error);
  if (has_early_id) check_older_than(path_, keys.late_inputs);
}

void BatchResults::add(size_t request, const OrderedJson& result) {
  const std::string line = to_text(result) + "\n";
  if (std::fwrite(line.data(), 1, line.size(), file_.get()) != line.size()) {
    fail("cannot write {}: {}", path_.string(), system_reason());
  }
  places_[request] = {end_, line.size()};
  end_ += line.size();
}

void BatchResults::sort() {
  if (!is_regular_) return;
  if (!is_open_as(file_.get(), path_) || file_size(path_) != end_) {
    fail("another program has changed {}, so the results were not sorted", path_.string());
  }
  std::ifstream unsorted(path_, std::ios::binary);
  AtomicFile sorted(path_);
  for (const auto& [request, place] : places_) {
    std::string line(place.size, '\0');
    if (!unsorted.seekg(std::streamoff(place.offset)).read(line.data(), std::ssize(line))) {
      fail("cannot read {} back", path_.string());
    }
    sorted.write(line);
  }
  sorted.commit();
}

}  // namespace puna::cli
