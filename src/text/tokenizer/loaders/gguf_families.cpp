#include "text/tokenizer/loaders/gguf_families.h"

#include <cstdint>

#include "text/tokenizer/splitter.h"

// The names are llama.cpp's. The patterns are those of each family's own tokenizer.json, as
// llama.cpp's src/llama-vocab.cpp records them.

namespace puna {
namespace {

#define CONTRACTION R"((?i:'s|'t|'re|'ve|'m|'ll|'d))"
#define LEAD R"([^\r\n\p{L}\p{N}]?)"
#define UPPER R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define LOWER R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
#define CASED_WORD(ending) LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending
#define SYMBOLS R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)"
#define SYMBOLS_AND_SLASH R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)"
#define SPACES R"(|\s*[\r\n]+|\s+(?!\S)|\s+)"

constexpr std::string_view kLlama3 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}{1,3})" SYMBOLS SPACES;
constexpr std::string_view kQwen2 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N})" SYMBOLS SPACES;
constexpr std::string_view kQwen35 =
    CONTRACTION "|" LEAD R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" SPACES;
constexpr std::string_view kTekken = CASED_WORD("") R"(|\p{N})" SYMBOLS_AND_SLASH SPACES;
// Digits in threes from the right. The first choice spares a long number a scan for every group.
#define THOUSANDS(digit) \
  "(?<=" digit ")" digit "{3}|" digit "{1,3}(?=(?:" digit "{3})*(?!" digit "))"
constexpr std::string_view kTekkenThousands =
    CASED_WORD("") "|" THOUSANDS(R"(\p{N})") SYMBOLS_AND_SLASH SPACES;
constexpr std::string_view kThousands = THOUSANDS(R"(\d)");
constexpr std::string_view kGpt4o =
    CASED_WORD(CONTRACTION "?") R"(|\p{N}{1,3})" SYMBOLS_AND_SLASH SPACES;
constexpr std::string_view kYoutu =
    CASED_WORD(CONTRACTION "?") R"(|\p{N})" SYMBOLS_AND_SLASH SPACES;
constexpr std::string_view kFlint = CASED_WORD(CONTRACTION "?") R"(| ?[\p{P}\p{S}]+[\r\n]*)" SPACES;
#define NOT_HAN(letter) R"((?:(?!\p{Han}))" letter ")"
constexpr std::string_view kKimi =
    R"(\p{Han}+|)" LEAD NOT_HAN(UPPER) "*" NOT_HAN(LOWER) "+" CONTRACTION "?|"  //
    LEAD NOT_HAN(UPPER) "+" NOT_HAN(LOWER) "*" CONTRACTION R"(?|\p{N}{1,3})" SYMBOLS SPACES;
constexpr std::string_view kMiniCpm5 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}+)" SYMBOLS SPACES;
constexpr std::string_view kSeedCoder =
    CONTRACTION "|" LEAD R"(\p{L}+|\p{N}| ?[^\s\p{L}\p{N}\r\n]+)" SPACES;
constexpr std::string_view kUfakzeka = LEAD R"(\p{L}+|\p{N})" SYMBOLS SPACES;
constexpr std::string_view kK2Horizon =
    CONTRACTION "|" LEAD R"([\p{L}\p{M}\u200C\u200D]+|\p{N}{1,3})" SYMBOLS SPACES;
constexpr std::string_view kExaoneMoe = CONTRACTION
    "|" LEAD R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]?)" SPACES;
constexpr std::string_view kJais2 = CONTRACTION
    "|" LEAD R"(\p{L}+|\p{N}{1,3})" SYMBOLS
    R"(|\s*[\r\n]+|(?:\s{512}|\s{256}|\s{128}|\s{64}|\s{32}|\s{16}|\s{8}|\s{4}|\s{1,2})(?!\S)|\s)";

#define DEEPSEEK3_WORD R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
constexpr std::string_view kDeepSeek3 = DEEPSEEK3_WORD R"(| ?[\p{P}\p{S}]+[\r\n]*)" SPACES;
constexpr std::string_view kSpark = DEEPSEEK3_WORD R"(| ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+)";
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[A-Za-z\x{B5}\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293})"
    R"(\x{295}-\x{2AF}\x{370}-\x{373}\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A})"
    R"(\x{38C}\x{38E}-\x{3A1}\x{3A3}-\x{3F5}\x{3F7}-\x{481}\x{48A}-\x{52F}\x{531}-\x{556})"
    R"(\x{10A0}-\x{10C5}\x{13A0}-\x{13F5}\x{13F8}-\x{13FD}\x{1C90}-\x{1CBA}\x{1CBD}-\x{1CBF})"
    R"(\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A}\x{1E00}-\x{1F15}\x{1F18}-\x{1F1D})"
    R"(\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B}\x{1F5D}\x{1F5F}-)"
    R"(\x{1F7D}\x{1F80}-\x{1FB4}\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC})"
    R"(\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB}\x{1FE0}-\x{1FEC}\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC})"
    R"(\x{2102}\x{2107}\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D}\x{2124}\x{2126}\x{2128})"
    R"(\x{212A}-\x{212D}\x{212F}-\x{2134}\x{2139}\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E})"
    R"(\x{2183}\x{2184}\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4}\x{2CEB}-\x{2CEE}\x{2CF2}\x{2CF3})"
    R"(\x{A640}-\x{A66D}\x{A680}-\x{A69B}\x{A722}-\x{A76F}\x{A771}-\x{A787}\x{A78B}-\x{A78E})"
    R"(\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06}\x{FB13}-\x{FB17}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A})"
    R"(\x{10400}-\x{1044F}\x{104B0}-\x{104D3}\x{104D8}-\x{104FB}\x{10C80}-\x{10CB2}\x{10CC0}-)"
    R"(\x{10CF2}\x{118A0}-\x{118DF}\x{1E900}-\x{1E943}]+)";
constexpr std::string_view kDeepSeekPunctuation =
    R"(\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+)";
constexpr std::string_view kDeepSeekScripts = R"([\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+)";
constexpr std::string_view kHanAndKana = R"([\u4E00-\u9FA5\u3040-\u30FF]+)";
constexpr std::string_view kYoutuScripts =
    R"([\uAC00-\uD7A3\u3131-\u318E]+)"
    R"(|[！…“”‘’—：；，\u3001-\u303F\uFE30-\uFE4F]+|[\u3105-\u312F]+)"
    R"(|[\u4E00-\u9FA5\u3040-\u30FF]+)";
constexpr std::string_view kAfmoeScripts =
    R"([\u4E00-\u9FFF\u3400-\u4DBF\uF900-\uFAFF\u3040-\u30FF\uFF65-\uFF9F\u2F00-\u2FDF\u0E40-\u0EFF)"
    R"(\u1780-\u17FF\u1000-\u109F\uAA60-\uAA7F\uA9E0-\uA9FF\uAC00-\uD7AF\u1100-\u11FF]+)";
constexpr std::string_view kBloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kPunctuationRun = R"([\p{P}!-/:-@\[-`{-~]+)";

using Alphabet = BpeFamily::Alphabet;

constexpr BpeFamily kFamilies[] = {
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2",
     .patterns = {kLlama3},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "dbrx smaug-bpe chatglm-bpe", .patterns = {kLlama3}},
    {.names = "glm4 glm5", .patterns = {kLlama3}, .ignore_merges = true},
    {.names = "qwen2 deepseek-r1-qwen f2llmv2", .patterns = {kQwen2}, .nfc = true},
    {.names = "stablelm2 kormo domyn-edge megrez hunyuan solar-open grok-2 bailingmoe bailingmoe2 "
              "llada-moe",
     .patterns = {kQwen2}},
    {.names = "qwen35", .patterns = {kQwen35}, .nfc = true},
    {.names = "tekken pixtral", .patterns = {kTekken}, .ignore_merges = true, .adds_bos = true},
    {.names = "nemotron-3.5-embed",
     .patterns = {kTekken},
     .ignore_merges = true,
     .adds_bos = true,
     .replace = {R"((?<=[\[<])\u200C)", ""}},
    {.names = "tekken-num3",
     .patterns = {kTekkenThousands},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "gpt-2 phi-2 jina-es jina-de gigachat a.x-4.0 mellum jais "
              "trillion granite-docling exaone4",
     .patterns = {kGpt2Words}},
    {.names = "jina-v2-es jina-v2-de", .patterns = {kGpt2Words}, .mask_takes_space = true},
    {.names = "roberta-bpe jina-v1-en jina-v2-code",
     .patterns = {kGpt2Words},
     .separates_pair = true,
     .mask_takes_space = true},
    {.names = "modern-bert", .patterns = {kGpt2Words}, .nfc = true, .mask_takes_space = true},
    {.names = "mpt olmo", .patterns = {kGpt2Words}, .nfc = true},
    {.names = "smollm starcoder refact codeshell exaone minerva-7b mellum2",
     .patterns = {kDigit, kGpt2Words}},
    {.names = "command-r", .patterns = {kDigit, kGpt2Words}, .nfc = true},
    {.names = "falcon",
     .patterns = {kPunctuationRun, kGpt2Words},
     .late_patterns = {R"(\p{N}+)", "[0-9][0-9][0-9]"}},
    {.names = "deepseek-llm",
     .patterns = {R"([\r\n])", kDeepSeekLetters, kDeepSeekPunctuation, R"((?<!\s)\s+$)",
                  kDeepSeekScripts, kDigit}},
    {.names = "deepseek-coder",
     .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScripts, kDigit}},
    {.names = "deepseek-v3 hunyuan-dense joyai-llm hy_v4",
     .patterns = {kThreeDigits, kHanAndKana, kDeepSeek3}},
    {.names = "spark2_5", .patterns = {kThreeDigits, kHanAndKana, kSpark, kDigit}},
    {.names = "flint", .patterns = {kThreeDigits, kHanAndKana, kFlint}},
    {.names = "gpt-4o llama4 kanana2 talkie minimax-m2", .patterns = {kGpt4o}},
    {.names = "inkling2 granite-embed-multi-97m", .patterns = {kGpt4o}, .ignore_merges = true},
    {.names = "youtu", .patterns = {kYoutuScripts, kYoutu}, .ignore_merges = true},
    {.names = "bloom poro-chat gpt3-finnish", .patterns = {kBloom}},
    {.names = "viking", .patterns = {kBloom, kDigit}},
    {.names = "minicpm5", .patterns = {kThreeDigits, kMiniCpm5}, .ignore_merges = true},
    {.names = "seed-coder", .patterns = {kSeedCoder}},
    {.names = "ufakzeka", .patterns = {kUfakzeka}},
    {.names = "k2-horizon", .patterns = {kK2Horizon}},
    {.names = "exaone-moe", .patterns = {kExaoneMoe}},
    {.names = "jais-2", .patterns = {kJais2}},
    {.names = "laguna", .patterns = {R"([^\n]+|\n+)", kQwen2}},
    // The model's \d{1,3}(?=(?:\d{3})*\b) in two steps, which scan a long number only once.
    {.names = "tiny_aya cohere2moe",
     .patterns = {R"((?<!\d)\d+\b)", R"(\A\d{1,2}(?=(?:\d{3})+\z))", kGpt4o}},
    {.names = "superbpe", .patterns = {R"(\p{N}+)", kThousands}},
    {.names = "afmoe", .patterns = {kThousands, kAfmoeScripts, kDeepSeek3}},
    {.names = "kimi-k2", .patterns = {kKimi}, .ignore_merges = true},
    {.names = "chameleon",
     .patterns = {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]|    |  )", kDigit,
                  R"([\p{P}!-/:-@\[-`{-~])", kGpt2Words},
     .adds_bos = true},
    {.names = "gemma4 granite-embed-multi-311m",
     .adds_bos = true,
     .alphabet = Alphabet::marked_spaces},
    {.names = "sarvam-moe domyn-small", .alphabet = Alphabet::marked_spaces},
    {.names = "mmbert",
     .late_patterns = {"▁[^▁]*"},
     .alphabet = Alphabet::marked_spaces,
     .scheme = "always",
     .mask_takes_space = true},
    {.names = "whitespace",
     .patterns = {kWordsAndSymbols},
     .alphabet = Alphabet::characters,
     .drops_spaces = true},
    {.names = "soprano",
     .patterns = {kDigit, R"(\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+)"},
     .alphabet = Alphabet::characters,
     .lowercase = true,
     .replace = {R"(\s+)", " "}},
    // What llama.cpp applies when it does not know the family.
    {.names = "default", .patterns = {R"([\p{P}$+<=>^~|]+)", kGpt2Words, R"(\p{N}+)", "[0-9]{3}"}},
    {.names = "zonos3", .patterns = {R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"}},
};

// Fine-tunes rename the tokens at either end of a vocabulary, so a fingerprint leaves those out.
constexpr size_t kFirstFingerprinted = 1000;

struct Fingerprint {
  std::string_view family;
  size_t end;
  uint64_t hash;  // FNV-1a of the tokens before `end`, each followed by a line feed
};

constexpr Fingerprint kFingerprints[] = {
    {"llama-bpe", 128000, 0x9150A52225ABEB06},    {"qwen2", 151643, 0x17166D88A14863AE},
    {"gpt-2", 50256, 0xA130A2D597FE01BE},         {"mpt", 50254, 0x90EBAB1EBD9962E0},
    {"falcon", 65024, 0xFB71B26118B2B01D},        {"starcoder", 49152, 0x6F97620976CA0166},
    {"refact", 49152, 0x897267974EA87BF2},        {"deepseek-coder", 32000, 0x11E5266ABCC0E7F6},
    {"deepseek-llm", 100000, 0xD8FC121C7991E7EF}, {"command-r", 255000, 0x44C500214295997B},
    {"smollm", 49152, 0x2E03961193412BD7},        {"tekken", 131072, 0x3EF5C0F1B6D96180},
};

uint64_t fingerprint(std::span<const std::string> tokens) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const std::string& token : tokens) {
    for (const char byte : token + '\n') hash = (hash ^ uint8_t(byte)) * 0x100000001B3;
  }
  return hash;
}

}  // namespace

std::span<const BpeFamily> all_families() { return kFamilies; }

const BpeFamily* family_named(std::string_view name) {
  if (name.find(' ') != name.npos) return nullptr;
  const auto padded = [](std::string_view text) { return std::string(" ").append(text) += ' '; };
  for (const BpeFamily& family : kFamilies) {
    if (padded(family.names).find(padded(name)) != std::string::npos) return &family;
  }
  return nullptr;
}

const BpeFamily* family_of_vocabulary(std::span<const std::string> tokens) {
  for (const auto& [family, end, hash] : kFingerprints) {
    if (end <= tokens.size() &&
        fingerprint(tokens.first(end).subspan(kFirstFingerprinted)) == hash) {
      return family_named(family);
    }
  }
  return nullptr;
}

}  // namespace puna
