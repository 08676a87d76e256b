#include "runtime/ranks/ring.h"

#include <deque>

namespace puna::ranks {
namespace {

// Computes run `index` if it is this rank's, and returns the message for the next rank: the index
// of the next run, the step, and the result. Returns an empty one if the step was cancelled.
Message run_into_message(Stage& stage, size_t index, const Step& step, const SavedRows& saved,
                         const float* carried) {
  const split::Run& run = stage.cut.runs.at(step.role)[index];
  const bool is_own = run.part == stage.rank;
  Writer writer(Kind::step);
  put_step(writer.put(int(is_own ? index + 1 : index)), step, saved);
  const auto result = writer.put_room<float>(is_own ? stage.part.result_size(run, step) : 0);
  return !is_own || stage.part.run(run, step, carried, result) ? writer.take() : Message();
}

class RingBackend final : public Backend, PageMemory {
 public:
  RingBackend(std::unique_ptr<Stage> own, Link& link, std::shared_ptr<void> turn)
      : turn_(std::move(turn)), own_(std::move(own)), link_(link) {}
  RingBackend(const RingBackend&) = delete;
  RingBackend& operator=(const RingBackend&) = delete;
  ~RingBackend() override { free_memory(Kind::unload, kNoPage); }

  int stages() const override { return link_.size(); }

  bool run(const Step& step, std::span<float> result) override {
    if (!start(step, result)) return false;
    complete_all();
    const std::exception_ptr failure = steps_.back().failure;
    steps_.pop_back();
    if (failure) std::rethrow_exception(failure);
    return true;
  }

  bool start(const Step& step, std::span<float> result) override {
    const std::vector<split::Run>& runs = own_->cut.runs.at(step.role);
    if (step.saved != nullptr) saved_ = {step.saved, own_->saved_width};
    const bool is_local = runs.size() == 1 && runs[0].part == 0;
    if (is_local) {
      complete_all();
      if (!own_->part.run(runs[0], step, nullptr, result)) return false;
    } else {
      Message message = run_into_message(*own_, 0, step, saved_, nullptr);
      if (message.empty()) return false;
      link_.send(std::move(message));
    }
    steps_.push_back({result, is_local});
    return true;
  }

  void finish() override {
    complete(steps_.front());
    const std::exception_ptr failure = steps_.front().failure;
    steps_.pop_front();
    if (failure) std::rethrow_exception(failure);
  }

  PageMemory& pages() override { return *this; }

  void assign_page(PageId page, int stream) override {
    own_->part.assign_page(page, stream);
    link_.send(Writer(Kind::assign).put(page, stream).take());
  }
  void copy_page(PageId from, PageId to) override {
    complete_all();
    own_->part.copy_page(from, to);
    link_.send(Writer(Kind::copy).put(from, to).take());
  }
  void read_page(PageId page, std::span<uint8_t> out) const override {
    link_.send(Writer(Kind::read).put(page, uint64_t{out.size()}).take());
    complete_all();
    Message message = link_.receive();
    Reader reader(message);
    reader.get<PageId>();
    reader.get<uint64_t>();
    std::ranges::copy(reader.get_all<uint8_t>(), out.begin());
    own_->part.read_page(page, out);
  }
  // Waits for the ranks, so that pages from the disk cache do not pile up before a slow link.
  void write_page(PageId page, Bytes bytes) override {
    link_.send(Writer(Kind::write).put(page).put_all(bytes).take());
    complete_all();
    link_.receive();
    own_->part.write_page(page, bytes);
  }
  void discard_page(PageId page) noexcept override {
    own_->part.discard_page(page);
    free_memory(Kind::discard, page);
  }

 private:
  struct StepInFlight {
    std::span<float> result;
    bool is_complete = false;
    std::exception_ptr failure = {};
  };

  void free_memory(Kind kind, PageId page) noexcept {
    try {
      link_.send(Writer(kind).put(page).take());
    } catch (const std::bad_alloc&) {
      // The other ranks then free the memory when the page or the model is replaced.
    }
  }

  void complete(StepInFlight& step) const {
    if (std::exchange(step.is_complete, true)) return;
    try {
      Message message = link_.receive();
      Reader reader(message);
      const auto index = size_t(reader.get<int>());
      const ReceivedStep received(reader, [&](size_t /*rows*/) { return saved_; });
      const std::span<const float> carried = reader.get_all<float>();
      const std::vector<split::Run>& runs = own_->cut.runs.at(received.step.role);
      if (index == runs.size()) {
        std::ranges::copy(carried, step.result.begin());
      } else {
        PUNA_ASSERT(index + 1 == runs.size() && runs[index].part == 0);
        own_->part.run(runs[index], received.step, carried.data(), step.result);
      }
    } catch (...) {
      step.failure = std::current_exception();
    }
  }

  void complete_all() const {
    for (StepInFlight& step : steps_) complete(step);
  }

  std::shared_ptr<void> turn_;
  std::unique_ptr<Stage> own_;
  Link& link_;
  mutable std::deque<StepInFlight> steps_;  // oldest first
  SavedRows saved_;
};

}  // namespace

Stage::Stage(const split::Cut& whole_cut, int own_rank, std::unique_ptr<Backend> backend)
    : cut(whole_cut),
      rank(own_rank),
      saved_width(cut.runs.contains(Role::replay)
                      ? cut.parts[rank].plan.entries.at(Role::replay).embedding_width
                      : 0),
      part(cut.parts[rank], std::move(backend)) {}

Message Stage::run_step(Message message) {
  Reader reader(message);
  const auto index = size_t(reader.get<int>());
  const auto saved_rows = [&](size_t rows) {
    return SavedRows{saved_.reserve<float>(rows * saved_width), saved_width};
  };
  const ReceivedStep received(reader, saved_rows);
  const std::vector<split::Run>& runs = cut.runs.at(received.step.role);
  if (index == runs.size() || runs[index].part != rank) return message;
  return run_into_message(*this, index, received.step, saved_rows(0),
                          reader.get_all<float>().data());
}

Message Stage::pass_on(Message message) {
  Reader reader(message);
  if (reader.kind() == Kind::step) return run_step(std::move(message));
  const auto page = reader.get<PageId>();
  const bool is_last = rank + 1 == std::ssize(cut.parts);
  if (reader.kind() == Kind::read) {
    const auto size = reader.get<uint64_t>();
    Writer writer(Kind::read);
    const auto bytes = writer.put(page, size).put_room<uint8_t>(size);
    if (rank > 1) std::ranges::copy(reader.get_all<uint8_t>(), bytes.begin());
    part.read_page(page, bytes);
    return writer.take();
  }
  if (reader.kind() == Kind::write) {
    part.write_page(page, reader.get_all<uint8_t>());
    return is_last ? Writer(Kind::write).take() : message;
  }
  if (reader.kind() == Kind::assign) part.assign_page(page, reader.get<int>());
  if (reader.kind() == Kind::copy) part.copy_page(page, reader.get<PageId>());
  if (reader.kind() == Kind::discard) part.discard_page(page);
  return is_last ? Message() : message;
}

std::unique_ptr<Backend> make_ring_backend(std::unique_ptr<Stage> own, Link& link,
                                           std::shared_ptr<void> turn) {
  return std::make_unique<RingBackend>(std::move(own), link, std::move(turn));
}

}  // namespace puna::ranks
