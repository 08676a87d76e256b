// The plug-in that the program loads when mpirun has started it.
#include <mpi.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "base/clock.h"
#include "runtime/ranks/link.h"

namespace puna::ranks {
namespace {

using namespace std::chrono_literals;

enum Tag { kData, kHeartbeat, kClosing };

constexpr auto kHeartbeatPeriod = 1s;
constexpr auto kLongestSilence = 10s;

// MPI's own waits spin, so this polls, and sleeps in between for a small share of the time that it
// has waited. A thread of its own keeps transfers and heartbeats going while the rank computes.
// MPI ends the job on any error of its own.
class MpiLink final : public Link {
 public:
  explicit MpiLink(LossHandler on_loss) : on_loss_(on_loss) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    background_ = std::thread([this] { poll_in_background(); });
  }
  MpiLink(const MpiLink&) = delete;
  MpiLink& operator=(const MpiLink&) = delete;

  ~MpiLink() override {
    Lock lock(mutex_);
    post({}, kClosing);
    is_closing_ = true;
    wait(lock, [&] { return other_has_closed_ && outgoing_.empty() && !is_transferring(); });
    is_over_ = true;
    wake_.notify_all();
    lock.unlock();
    background_.join();
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void send(Message message) override {
    if (message.size() > INT32_MAX) {
      throw std::length_error("a message between ranks is over the limit of 2 GiB; lower -b");
    }
    const Lock lock(mutex_);
    post(std::move(message), kData);
    poll();
    if (is_transferring()) wake_.notify_all();
  }

  Message receive() override {
    Lock lock(mutex_);
    wait(lock, [&] { return !arrived_.empty() || (other_has_closed_ && incoming_.empty()); });
    if (arrived_.empty()) return {};
    Message message = std::move(arrived_.front());
    arrived_.pop_front();
    return message;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Transfer {
    Message bytes;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_done() {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    }
  };

  int previous() const { return (rank_ + size_ - 1) % size_; }
  bool is_transferring() const { return !outgoing_.empty() || !incoming_.empty(); }

  void post(Message message, Tag tag) {
    Transfer& transfer = outgoing_.emplace_back(Transfer{std::move(message)});
    MPI_Isend(transfer.bytes.data(), int(transfer.bytes.size()), MPI_BYTE, (rank_ + 1) % size_, tag,
              MPI_COMM_WORLD, &transfer.request);
    last_sent_ = Clock::now();
  }

  bool start_receiving() {
    int found = 0;
    MPI_Status status;
    // A probe that finds nothing makes progress only afterwards.
    for (int tries = 0; tries < 2 && found == 0; ++tries) {
      MPI_Iprobe(previous(), MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
    }
    if (found == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Transfer& transfer = incoming_.emplace_back(Transfer{Message(size)});
    MPI_Irecv(transfer.bytes.data(), size, MPI_BYTE, previous(), status.MPI_TAG, MPI_COMM_WORLD,
              &transfer.request);
    other_has_closed_ = status.MPI_TAG == kClosing;
    silence_ = {};
    return true;
  }

  void poll() {
    while (start_receiving()) {
    }
    for (; !incoming_.empty() && incoming_.front().is_done(); incoming_.pop_front()) {
      if (!incoming_.front().bytes.empty()) arrived_.push_back(std::move(incoming_.front().bytes));
    }
    while (!outgoing_.empty() && outgoing_.front().is_done()) outgoing_.pop_front();
  }

  template <class Condition>
  void wait(Lock& lock, const Condition& is_met) {
    const Clock::time_point start = Clock::now();
    for (poll(); !is_met(); poll()) {
      const Clock::duration nap = std::clamp<Clock::duration>((Clock::now() - start) / 64, 20us,
                                                              is_transferring() ? 100us : 10000us);
      lock.unlock();
      std::this_thread::sleep_for(nap);
      lock.lock();
    }
  }

  void poll_in_background() {
    for (Lock lock(mutex_); !is_over_;) {
      const Clock::time_point start = Clock::now();
      if (!is_closing_ && start - last_sent_ > kHeartbeatPeriod) post({}, kHeartbeat);
      poll();
      if (silence_ > kLongestSilence && !other_has_closed_) {
        on_loss_(previous(), int(kLongestSilence.count()));
      }
      wake_.wait_for(lock, is_transferring() ? 1ms : 20ms);
      // Time for which this process was stopped, as the whole job is by Ctrl-Z, does not count.
      silence_ += std::min<Clock::duration>(Clock::now() - start, kHeartbeatPeriod);
    }
  }

  LossHandler on_loss_;
  int rank_ = 0;
  int size_ = 0;
  std::mutex mutex_;  // for all that follows, and for MPI
  std::condition_variable wake_;
  std::deque<Transfer> outgoing_;
  std::deque<Transfer> incoming_;
  std::deque<Message> arrived_;
  Clock::time_point last_sent_;
  Clock::duration silence_ = {};
  bool is_closing_ = false;
  bool other_has_closed_ = false;
  bool is_over_ = false;
  std::thread background_;
};

}  // namespace
}  // namespace puna::ranks

puna::ranks::Link* puna_open_mpi_link(puna::ranks::LossHandler on_loss) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  return provided < MPI_THREAD_SERIALIZED ? nullptr : new puna::ranks::MpiLink(on_loss);
}
