#pragma once

#include <functional>
#include <random>

#include "candidates.h"

// llama.cpp's interface shows the candidates' order, their flags and the stream of random numbers.
// So these samplers work in place on its arrays, and do not use Puna's chains.
namespace puna::llama {

class Sampler {
 public:
  explicit Sampler(const char* own_name) : name(own_name) {}
  virtual ~Sampler() = default;

  virtual void apply(Candidates& candidates) = 0;
  virtual void accept(llama_token /*token*/) {}
  virtual void reset() {}
  virtual std::unique_ptr<Sampler> clone() const = 0;
  virtual uint32_t seed() const { return kRandomSeed; }

  const char* name;
};

template <class Self>
class Copyable : public Sampler {
 public:
  using Sampler::Sampler;
  std::unique_ptr<Sampler> clone() const override {
    return std::make_unique<Self>(static_cast<const Self&>(*this));
  }
};

// A sampler with no state. With no function, it does nothing.
class Filter : public Copyable<Filter> {
 public:
  explicit Filter(const char* own_name, std::function<void(Candidates&)> function = {})
      : Copyable(own_name), function_(std::move(function)) {}
  void apply(Candidates& candidates) override {
    if (function_) function_(candidates);
  }

 private:
  std::function<void(Candidates&)> function_;
};

llama_sampler* handle_of(std::unique_ptr<Sampler> sampler);

template <class Kind, class... Args>
llama_sampler* new_sampler(Args&&... args) {
  return handle_of(std::make_unique<Kind>(std::forward<Args>(args)...));
}

// One of Puna's handles that is cloned when this is copied.
template <class Handle, puna_status (*kClone)(Handle*, Handle**), void (*kFree)(Handle*)>
class Cloned {
 public:
  explicit Cloned(std::shared_ptr<Handle> handle) : handle_(std::move(handle)) {}
  Cloned(const Cloned& other) : handle_(made(kFree, kClone, other.get())) {}
  Cloned& operator=(Cloned other) {
    handle_.swap(other.handle_);
    return *this;
  }

  Handle* get() const { return handle_.get(); }

 private:
  std::shared_ptr<Handle> handle_;
};

// Gives llama.cpp's numbers for the same seed.
class Random {
 public:
  explicit Random(uint32_t seed) : given_(seed) { reset(); }

  void reset() {
    seed_ = given_ == kRandomSeed ? std::random_device()() : given_;
    engine_.seed(seed_);
  }
  uint32_t seed() const { return seed_; }
  template <class Number>
  Number next() {
    return std::uniform_real_distribution<Number>()(engine_);
  }

 private:
  uint32_t given_;
  uint32_t seed_ = 0;
  std::mt19937 engine_;
};

}  // namespace puna::llama
