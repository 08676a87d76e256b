#include <cfloat>

#include "api/library/grammar.h"
#include "serving/apis/reading.h"

using namespace puna;

namespace {

struct Custom {
  puna_sampler_callback* callback;
  void* data;
};

struct Constrained {
  api::GrammarState start;
  api::GrammarState now;
};

void require_numbers(bool are_numbers) {
  if (!are_numbers) fail("a logit is NaN or infinite");
}

std::vector<Candidate> read_candidates(std::span<const puna_candidate> given) {
  std::vector<Candidate> list;
  list.reserve(given.size());
  for (const puna_candidate& one : given) {
    require_numbers(one.logit <= FLT_MAX);
    if (one.token < 0) fail("a candidate has the token id {}", one.token);
    list.push_back({one.token, one.logit});
  }
  return list;
}

void write_candidates(std::span<const Candidate> list, puna_candidate* out) {
  for (const Candidate& one : list)
    *out++ = {one.token, float(std::clamp<double>(one.logit, -FLT_MAX, FLT_MAX)),
              float(one.probability)};
}

class Chain : public abi::Exclusive {
 public:
  Chain(std::shared_ptr<const api::Model> model, uint64_t seed)
      : model_(std::move(model)), last_{.seed = seed}, drawer_(last_) {}

  int highest_token() const { return model_ ? model_->highest_token() : INT32_MAX; }

  template <class Step>
  void add(Step step) {
    if (last_.mirostat != 0) fail("Mirostat ends a chain, so no step can follow it");
    steps_.emplace_back(std::move(step));
  }

  void add_fields(const char* text) {
    const OrderedJson json = parse_ordered_json(abi::required_text(text, "json"), "json");
    serving::Fields fields(json, "");
    SamplerSettings settings{.seed = last_.seed};
    serving::read_sampler_steps(fields, model_ ? &model_->tokenizer() : nullptr, settings);
    fields.end();
    if (settings.dry_multiplier != 0 && !settings.dry_breakers.empty() && !model_)
      fail("DRY's breakers need a model");
    Sampler step(settings);
    Sampler drawer = step;
    add(std::move(step));
    last_ = std::move(settings);
    drawer_ = std::move(drawer);
  }

  void start(std::span<const Token> prompt) {
    Chain fresh(*this);
    fresh.history_.assign(prompt.begin(), prompt.end());
    for (auto& step : fresh.steps_) {
      if (auto* grammar = std::get_if<Constrained>(&step))
        grammar->now.matcher = grammar->start.matcher;
    }
    drawer_ = Sampler(last_);
    steps_.swap(fresh.steps_);
    history_.swap(fresh.history_);
    prompt_size_ = prompt.size();
  }

  void filter(Candidates& candidates) {
    History history{history_, prompt_size_};
    if (model_) history.piece = [this](Token token) { return model_->tokenizer().piece(token); };
    for (auto& step : steps_) {
      if (const auto* sampler = std::get_if<Sampler>(&step)) {
        sampler->filter(candidates, history);
      } else if (auto* grammar = std::get_if<Constrained>(&step)) {
        candidates.keep_allowed(grammar->now.matcher.mask());
      } else {
        run_custom(std::get<Custom>(step), candidates);
      }
    }
  }

  Token draw(Candidates& candidates) { return drawer_.choose(candidates, history_.size()); }

  void accept(Token token) {
    abi::in_range(token, 0, INT32_MAX, "token");
    std::vector<std::pair<Matcher*, State>> before;
    history_.push_back(token);
    try {
      for (auto& step : steps_) {
        auto* grammar = std::get_if<Constrained>(&step);
        if (grammar == nullptr) continue;
        before.emplace_back(&grammar->now.matcher, grammar->now.matcher.state());
        grammar->now.take(token);
      }
    } catch (...) {
      history_.pop_back();
      for (const auto& [matcher, state] : before) matcher->go_back(state);
      throw;
    }
  }

 private:
  void run_custom(const Custom& custom, Candidates& candidates) const {
    std::vector<puna_candidate> list(candidates.size());
    write_candidates(candidates.list(), list.data());
    size_t count = list.size();
    abi::call_back(custom.callback, custom.data, list.data(), &count, history_.data(),
                   history_.size());
    if (count > list.size())
      fail("a custom sampler raised the count of candidates from {} to {}", list.size(), count);
    candidates.assign(read_candidates({list.data(), count}));
  }

  std::shared_ptr<const api::Model> model_;
  std::vector<std::variant<Sampler, Custom, Constrained>> steps_;
  SamplerSettings last_;  // of the last step that was added, which say how a token is drawn
  Sampler drawer_;
  std::vector<Token> history_;
  size_t prompt_size_ = 0;
};

}  // namespace

struct puna_sampler {
  std::shared_ptr<Chain> state;
};

puna_status puna_sampler_create(const puna_model* model, uint64_t seed, puna_sampler** sampler) {
  return abi::guarded([&] {
    puna_sampler*& out = abi::emptied(sampler, "sampler");
    out = new puna_sampler{std::make_shared<Chain>(
        model != nullptr && model->state->has_tokenizer() ? model->state : nullptr, seed)};
  });
}

puna_status puna_sampler_clone(puna_sampler* sampler, puna_sampler** copy) {
  return abi::guarded([&] {
    puna_sampler*& out = abi::emptied(copy, "copy");
    out = new puna_sampler{std::make_shared<Chain>(*abi::Use(sampler, "sampler"))};
  });
}

void puna_sampler_free(puna_sampler* sampler) { delete sampler; }

puna_status puna_sampler_add(puna_sampler* sampler, const char* json) {
  return abi::guarded([&] { abi::Use(sampler, "sampler")->add_fields(json); });
}

puna_status puna_sampler_add_biases(puna_sampler* sampler, const puna_token* tokens,
                                    const float* biases, size_t count) {
  return abi::guarded([&] {
    const abi::Use chain(sampler, "sampler");
    SamplerSettings settings{.order = {}};
    const float* bias = abi::array(biases, count, "biases").data();
    for (const Token token : abi::array(tokens, count, "tokens")) {
      if (!(*bias <= FLT_MAX)) fail("the bias of token {} is {}", token, *bias);
      settings.biases.emplace_back(abi::in_range(token, 0, chain->highest_token(), "a token id"),
                                   *bias++);
    }
    chain->add(Sampler(std::move(settings)));
  });
}

puna_status puna_sampler_add_grammar(puna_sampler* sampler, puna_grammar* grammar) {
  return abi::guarded([&] {
    const abi::Use own(grammar, "grammar");
    abi::Use(sampler, "sampler")->add(Constrained{*own, *own});
  });
}

puna_status puna_sampler_add_custom(puna_sampler* sampler, puna_sampler_callback* callback,
                                    void* data) {
  return abi::guarded([&] {
    abi::Use(sampler, "sampler")->add(Custom{&abi::required(callback, "callback"), data});
  });
}

puna_status puna_sampler_start(puna_sampler* sampler, const puna_token* prompt, size_t count) {
  return abi::guarded(
      [&] { abi::Use(sampler, "sampler")->start(abi::array(prompt, count, "prompt")); });
}

puna_status puna_sample(puna_sampler* sampler, const float* logits, size_t count,
                        puna_token* token) {
  return abi::guarded([&] {
    const abi::Use chain(sampler, "sampler");
    puna_token& out = abi::required(token, "token");
    Candidates candidates;
    candidates.reset(abi::array(logits, count, "logits"));
    require_numbers(candidates.are_numbers());
    chain->filter(candidates);
    const Token drawn = chain->draw(candidates);
    chain->accept(drawn);
    out = drawn;
  });
}

puna_status puna_sampler_apply(puna_sampler* sampler, puna_candidate* candidates, size_t* count,
                               puna_token* token) {
  return abi::guarded([&] {
    const abi::Use chain(sampler, "sampler");
    Candidates own;
    own.assign(
        read_candidates(abi::array(candidates, abi::required(count, "count"), "candidates")));
    chain->filter(own);
    if (token != nullptr) *token = chain->draw(own);
    const std::vector<Candidate> left =
        token != nullptr ? own.list_with_probabilities() : own.list();
    write_candidates(left, candidates);
    *count = left.size();
  });
}

puna_status puna_sampler_accept(puna_sampler* sampler, puna_token token) {
  return abi::guarded([&] { abi::Use(sampler, "sampler")->accept(token); });
}
