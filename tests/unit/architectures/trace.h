#pragma once

#include <bit>

#include "architectures/fixture_model.h"
#include "runtime/steps/portable_page.h"

namespace puna {

// Every bit that a context gives on its way through chunks, copies, guesses and moved pages.
class Trace {
 public:
  Trace(const RecordedModel& model, Cluster* cluster)
      : Trace(model, {.threads = 1, .batch_size = 23, .cluster = cluster}) {}
  Trace(const RecordedModel& model, const ContextOptions& options) : context_(model, options) {
    std::mt19937 random(2);
    for (Token& token : text_)
      token = Token(random() % model.plan.entries.at(Role::main).vocabulary);
    if (model.purpose == Purpose::embedding) {
      embed();
    } else {
      generate();
    }
  }

  std::vector<uint64_t> bits;
  std::vector<float> results;  // without the pages

 private:
  std::span<const Token> text(int first, int count) const { return {&text_[first], size_t(count)}; }
  void add(std::span<const float> values) {
    for (const float value : values) bits.push_back(std::bit_cast<uint32_t>(value));
    results.insert(results.end(), values.begin(), values.end());
  }
  void decode(const std::vector<Feed>& feeds) { context_.decode(feeds, sink_); }

  void embed() {
    std::vector sequences(3, context_.new_sequence());
    decode({{sequences.data(), text(0, 20), 20},
            {&sequences[1], text(5, 9), 1},
            {&sequences[2], text(9, 17), 17}});
  }

  void generate() {
    Sequence first = context_.new_sequence();
    if (context_.model().has_encoder()) {
      const Feed source{&first, text(20, 30), 0};
      context_.decode({&source, 1}, {}, {Role::encoder});
    }
    decode({{&first, text(0, std::min(70, context_.context_size() - 12)), 3}});
    Sequence copy = first;
    decode({{&first, text(1, 1)}, {&copy, text(2, 5), 2}});
    const Feed guesses[] = {{&first, text(3, 4), 4}, {&copy, text(4, 3), 3}};
    context_.verify(guesses, sink_, std::array{2, 1});
    if (context_.plan().entries.contains(Role::draft)) {
      add(context_.run_mtp_head(first, text(5, 1), context_.mtp_state(first)));
    }
    Sequence moved = through_bytes(first);
    decode({{&moved, text(6, 2), 2}, {&copy, text(7, 1)}});
  }

  Sequence through_bytes(const Sequence& from) {
    Sequence to = context_.new_sequence();
    to.append(from.tokens());
    to.prefix_size = from.prefix_size;
    to.is_long = from.is_long;
    for (int stream = 0; stream < std::ssize(context_.plan().streams); ++stream) {
      const std::vector<PageId>& table = from.pages().tables()[stream];
      steps::PortablePage page(context_, stream);
      for (int i = 0; i < std::ssize(table); ++i) {
        if (table[i] == kNoPage) continue;
        page.read(table[i]);
        page.clear_past(from.size(), i);
        bits.push_back(digest_of(page.bytes())[0]);
        page.move_to(to.pages().tables()[stream][i]);
      }
    }
    return to;
  }

  Context context_;
  std::array<Token, 70> text_ = {};
  ResultSink sink_ = [this](size_t /*feed*/, std::span<const float> row) { add(row); };
};

// The kinds of plan that the fixtures of decoders lack.
inline std::deque<FixtureModel> models_with_other_entries() {
  std::deque<FixtureModel> models;
  for (const char* name : {"t5", "flan-t5.gguf", "bert", "nomic-bert-moe.gguf"}) {
    models.emplace_back(fmt::format(PUNA_TEST_DATA "/encoders/{}.json", name));
  }
  Json fixture = read_json_object(PUNA_TEST_DATA "/models/qwen35.json");
  const Json shapes = fixture["shapes"];
  for (const auto& [name, shape] : shapes.items()) {
    constexpr std::string_view kAttentionLayer = "model.layers.1.";
    if (!name.starts_with(kAttentionLayer)) continue;
    fixture["shapes"]["mtp.layers.0." + name.substr(kAttentionLayer.size())] = shape;
  }
  const int width = fixture["config"]["hidden_size"];
  fixture["shapes"]["mtp.fc.weight"] = {width, 2 * width};
  for (const char* name : {"pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"}) {
    fixture["shapes"][fmt::format("mtp.{}.weight", name)] = {width};
  }
  const TemporaryFolder folder;
  models.emplace_back(folder.write("head.json", fixture.dump()), 1,
                      PlanOptions{.wants_draft_entry = true});
  return models;
}

}  // namespace puna
