// Every architecture that has a fixture: saved, edited, and stopped part way.
#include "architectures/fixture_model.h"
#include "backends/cpu/isa.h"
#include "runtime/steps/batch.h"
#include "runtime/steps/edits.h"
#include "runtime/steps/rope_shift.h"
#include "runtime/steps/saved_state.h"

namespace puna::steps {
namespace {

using Logits = std::vector<float>;

std::vector<Token> text_for(const RecordedModel& model, int size, unsigned seed = 2) {
  std::mt19937 random(seed);
  std::vector<Token> text(std::min(size, model.context_length - 20));
  for (Token& token : text) token = Token(random() % model.plan.entries.at(Role::main).vocabulary);
  return text;
}

struct Steps {
  explicit Steps(const RecordedModel& model, std::string_view isa = {}) {
    if (!isa.empty()) setenv("PUNA_ISA", std::string(isa).c_str(), 1);
    context.emplace(model, ContextOptions{.threads = 1, .batch_size = 40});
    if (!isa.empty()) unsetenv("PUNA_ISA");
  }

  Logits add(std::span<const Token> tokens, int first = -1, const BatchOptions& options = {}) {
    std::vector<int> positions(first < 0 ? 0 : tokens.size());
    std::iota(positions.begin(), positions.end(), first);
    return decode_batch(*context, sequences,
                        {.rows = tokens.size(), .tokens = tokens, .positions = positions}, options)
        .values;
  }

  std::vector<uint8_t> save() {
    std::vector<uint8_t> state;
    StateWriter(*context, sequences, {}).write([&](Bytes bytes) {
      state.insert(state.end(), bytes.begin(), bytes.end());
    });
    return state;
  }

  std::optional<Context> context;
  SequenceMap sequences;
};

double distance(const Logits& a, const Logits& b) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b[i], 2);
  return std::sqrt(squares);
}

void expect_portable_state(const RecordedModel& model, int size) {
  const std::vector<Token> text = text_for(model, size);
  Steps reference(model, "scalar");
  reference.add(text);
  const std::vector<uint8_t> state = reference.save();
  const Logits expected = reference.add(std::span(text).first(2));
  for (const cpu::Isa& isa : cpu::available_isas()) {
    if (isa.kernels == nullptr) continue;
    Steps own(model, isa.name);
    own.add(text_for(model, 2 * size, 3));  // none of which may show in the state
    own.sequences.clear();
    own.add(text);
    EXPECT_TRUE(own.save() == state) << isa.name;
    Steps restored(model, isa.name);
    restored.sequences = read_state(*restored.context, state, {}).sequences;
    EXPECT_EQ(restored.add(std::span(text).first(2)), expected) << isa.name;
  }
}

TEST_P(EveryArchitecture, SavedStateIsTheSameOnEveryCpu) {
  expect_portable_state(FixtureModel(GetParam()).recorded, 37);
}

TEST(SavedState, IsTheSameOnEveryCpuWithEveryCacheType) {
  for (const Format* format : cache_formats()) {
    SCOPED_TRACE(format->name);
    expect_portable_state(
        FixtureModel(PUNA_TEST_DATA "/models/gemma2.json", 1, {{format, format}}).recorded, 100);
  }
}

TEST_P(EveryArchitecture, AStoppedBatchChangesNothing) {
  const FixtureModel model(GetParam());
  const std::vector<Token> text = text_for(model.recorded, 130);
  const auto start = std::span(text).first(20);
  const auto rest = std::span(text).subspan(20);
  Steps plain(model.recorded);
  plain.add(start);
  int questions = 0;
  const Logits expected = plain.add(rest, -1, {.between_ops = [&] { ++questions; }});

  Steps stopped(model.recorded);
  stopped.add(start);
  const std::vector<uint8_t> before = stopped.save();
  const uint64_t held = stopped.context->pages().held_bytes();
  for (int left : {1, questions / 2, questions}) {
    const auto stop = [&] { return --left == 0 ? fail("stop") : void(); };
    EXPECT_EQ(error_of([&] { stopped.add(rest, -1, {.between_ops = stop}); }), "stop");
    EXPECT_TRUE(stopped.save() == before);
    EXPECT_EQ(stopped.context->pages().held_bytes(), held);
  }
  EXPECT_EQ(stopped.add(rest), expected);
}

// The reference is a sequence that was at the later positions from the start.
TEST_P(EveryArchitecture, AShiftTurnsTheKeys) {
  const FixtureModel model(GetParam());
  const std::vector<Token> text = text_for(model.recorded, 9);
  const auto last = std::span(text).first(1);
  Steps moved(model.recorded);
  moved.add(text);
  const auto shift = [&] {
    moved.sequences.at(0) = shifted(*moved.context, moved.sequences.at(0), {0, INT32_MAX}, 3);
  };
  if (!rope_shifts(model.recorded.plan, 3, false)) {
    EXPECT_TRUE(model.recorded.position_limit > 0 || model.recorded.architecture == "qwen4exp");
    EXPECT_THROW(shift(), Unsupported);
    return;
  }
  Steps unrotated(model.recorded);
  unrotated.add(text);
  for (int& position : unrotated.sequences.at(0).positions) position += 3;
  shift();
  Steps later(model.recorded);
  later.add(text, 3);
  const Logits expected = later.add(last);
  // Keys are rounded to 11 bits, once more than the reference's.
  const double rounding = distance(expected, Logits(expected.size())) / 2048;
  EXPECT_LE(distance(moved.add(last), expected),
            std::max(rounding, distance(unrotated.add(last), expected) / 10));
}

}  // namespace
}  // namespace puna::steps
