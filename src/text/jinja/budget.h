#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace puna::jinja {

struct Limits {
  size_t source_bytes = size_t{4} << 20;
  size_t string_bytes = size_t{256} << 20;  // any one string, the output too; below 4 GiB
  size_t memory_bytes = size_t{1} << 30;    // all live values together
  int64_t steps = 500'000'000;
  int depth = 1000;  // of statements, expressions, calls and data within one another
};

// The steps, memory and depth that this thread's templates may still use. Every operation charges
// it in proportion to its work, and throws once a limit is passed.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static const Limits& limits();
  static bool is_spent();  // whether the limit on steps has been passed
  static void spend(size_t steps = 1);
  static void spend_on_bytes(size_t bytes) { spend(1 + bytes / 16); }
  static void allocate(size_t bytes);
  static void release(size_t bytes);

  // One level of recursion, and one step.
  class Level {
   public:
    Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level();
  };

 private:
  Limits limits_;
  int64_t steps_ = 0;
  size_t memory_ = 0;
  int depth_ = 0;
};

// An allocator that charges the budget.
template <class T>
struct Charged {
  using value_type = T;

  Charged() = default;
  template <class Other>
  Charged(const Charged<Other>&) {}

  T* allocate(size_t count) {
    Budget::allocate(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* pointer, size_t count) {
    Budget::release(count * sizeof(T));
    std::allocator<T>().deallocate(pointer, count);
  }
  bool operator==(const Charged&) const = default;
};

template <class T>
using Vector = std::vector<T, Charged<T>>;

template <class T, class... Args>
std::shared_ptr<T> make_charged(Args&&... args) {
  return std::allocate_shared<T>(Charged<T>(), std::forward<Args>(args)...);
}

}  // namespace puna::jinja
