#include "cli/commands/batch_results.h"

#include <fstream>

#include "base/error.h"

namespace puna::cli {
namespace {

constexpr std::string_view kLineStart = R"({"id":"batch_req_)";

}  // namespace

BatchResults::BatchResults(const Path& path, const std::vector<std::string>& ids)
    : path_(path), file_(path == "-" ? open_standard_output() : open_file(path, OpenMode::append)) {
  if (!file_) fail("cannot write {}: {}", path.string(), system_reason());
  is_regular_ = path != "-" && is_regular_file(path);
  if (!is_regular_) return;
  if (!try_lock(file_.get())) fail("another batch is writing {}", path.string());
  read_earlier(ids);
  std::filesystem::resize_file(path, end_);
}

void BatchResults::read_earlier(const std::vector<std::string>& ids) {
  std::map<std::string_view, size_t> requests;
  for (size_t i = 0; i < ids.size(); ++i) requests.emplace(ids[i], i);
  std::ifstream lines(path_, std::ios::binary);
  if (!lines) fail("cannot read {}: {}", path_.string(), system_reason());
  size_t number = 1;
  for (std::string line; std::getline(lines, line); end_ += line.size() + 1, ++number) {
    // An interruption may have cut the last line.
    const bool is_ours = line.starts_with(kLineStart) || kLineStart.starts_with(line);
    if (lines.eof() && is_ours && !Json::accept(line)) return;
    if (!lines.eof() && line.find_first_not_of(" \r") == std::string::npos) continue;
    const std::string name = fmt::format("line {} of {}", number, path_.string());
    const Json result = line.find(kLineStart) <= 3 ? parse_json(line, name) : Json::object();
    const bool has_failed = !result.value("error", Json()).is_null();
    const auto request = requests.find(result.value("id", ""));
    if (!has_failed && request == requests.end()) {
      fail(
          "{} is not the result of one of these requests with this model and these options; give "
          "another -o, or delete that file",
          name);
    }
    if (lines.eof()) return;
    if (has_failed) continue;  // it is tried again
    places_[request->second] = {end_ + line.find(kLineStart),
                                line.size() + 1 - line.find(kLineStart)};
  }
}

void BatchResults::add(size_t request, const OrderedJson& result) {
  const std::string line = to_text(result) + "\n";
  if (std::fwrite(line.data(), 1, line.size(), file_.get()) != line.size() ||
      std::fflush(file_.get()) != 0) {
    fail("cannot write {}: {}", path_.string(), system_reason());
  }
  places_[request] = {end_, line.size()};
  end_ += line.size();
}

void BatchResults::sort() {
  if (!is_regular_) return;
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
