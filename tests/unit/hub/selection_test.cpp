#include "weights/hub/selection.h"

#include <random>

#include "support/testing.h"
#include "weights/hub/http.h"

namespace puna::hub {
namespace {

using Names = std::vector<std::string>;

Names selected(const std::string& type, const Names& files, Need need = Need::everything) {
  Listing listing;
  for (const std::string& file : files) listing[file] = {};
  return select_files({"o/r", type}, need, listing, {}).files;
}

std::string refusal(const std::string& type, const Names& files) {
  return error_of([&] { selected(type, files); });
}

TEST(HubName, FollowsTheRuleOfTheHub) {
  for (const char* name : {"a/b", "Qwen/Qwen2.5-0.5B", "a_/b:q4_k_m", "a/b:sub/file.gguf"}) {
    EXPECT_TRUE(is_name(name)) << name;
  }
  for (const char* name : {"", "a", "a/", "/b", "a/b/c", "./b", "../b", "a/..", "a--b/c",
                           "a/b:", "a/b:../c", "a b/c", "~/b", "a/-b"}) {
    EXPECT_FALSE(is_name(name)) << name;
  }
}

TEST(HubName, SafeFileNamesStayBelowTheirFolder) {
  std::mt19937 random(1);
  int safe = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string name(random() % 8, ' ');
    for (char& c : name) c = std::string_view("../a\0", 5)[random() % 5];
    if (!is_safe_file_name(name)) continue;
    ++safe;
    EXPECT_EQ((Path("/top") / name.c_str()).lexically_normal().string(), "/top/" + name);
  }
  EXPECT_GT(safe, 100);
  EXPECT_FALSE(is_safe_file_name("a\x1b[2J"));
}

TEST(HubOrigin, IsSchemeHostAndPort) {
  EXPECT_EQ(origin_of("https://user:secret@hub.example:443/a?b"), "https://hub.example");
  EXPECT_EQ(origin_of("http://hub.example:443/"), "http://hub.example:443");
  EXPECT_EQ(origin_of("https://hub.example@other.example/"), "https://other.example");
  EXPECT_EQ(origin_of("ftp://hub.example/"), "");
}

TEST(HubSelection, TypeMustMatchWholly) {
  const Names files = {"m-BF16.gguf",   "m-IQ4_K_M.gguf",   "m-Q4_0_4_4.gguf",
                       "m.q4_k_m.gguf", "m-UD-Q4_K_M.gguf", "m-UD-Q2_K_XL.gguf"};
  EXPECT_THAT(selected("", files), ElementsAre("m.q4_k_m.gguf"));
  EXPECT_THAT(selected("ud-q4_k_m", files), ElementsAre("m-UD-Q4_K_M.gguf"));
  EXPECT_THAT(selected("Q2_K_XL", files), ElementsAre("m-UD-Q2_K_XL.gguf"));
  for (const char* type : {"Q4_K", "F16", "Q4_0", "K_M"}) {
    EXPECT_THAT(refusal(type, files),
                HasSubstr("BF16, IQ4_K_M, Q4_0_4_4, UD-Q2_K_XL, UD-Q4_K_M, Q4_K_M"));
  }
}

TEST(HubSelection, TypeIsFoundWhereverPublishersPutIt) {
  for (const char* file : {"Q8_0.gguf", "model_q8_0.gguf", "Q8_0/model.gguf", "F16/m-Q8_0.gguf",
                           "m-F16-Q8_0.gguf", "m.Q8_0-v2.gguf", "m-imatrix-Q8_0.gguf"}) {
    EXPECT_THAT(selected("Q8_0", {file, "m-Q4_0.gguf"}), ElementsAre(file));
  }
}

TEST(HubSelection, ProjectorsAndMatricesAreNoModels) {
  EXPECT_THAT(selected("F16", {"mmproj-F16.gguf", "m.mmproj-f16.gguf", "imatrix-F16.gguf",
                               "m-F16-imatrix.gguf", "m-F16.gguf"}),
              ElementsAre("m-F16.gguf"));
}

TEST(HubSelection, AmbiguityIsRefusedAndFileNamesSettleIt) {
  const Names files = {"a-Q4_K_M.gguf", "b-Q4_K_M.gguf", "model.gguf"};
  EXPECT_THAT(refusal("", files), AllOf(HasSubstr("several"), HasSubstr("b-Q4_K_M.gguf")));
  for (const std::string& file : files) EXPECT_THAT(selected(file, files), ElementsAre(file));
}

TEST(HubSelection, SplitModelNeedsEveryShard) {
  const Names shards = {"m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"};
  EXPECT_EQ(selected("Q8_0", shards), shards);
  EXPECT_THAT(refusal("Q8_0", {shards[1]}), HasSubstr("lacks '" + shards[0]));
  EXPECT_THAT(selected("Q8_0", {shards[0], shards[1], "m-Q8_0.gguf"}), ElementsAre("m-Q8_0.gguf"));
}

TEST(HubSelection, AnEmbeddingModelBringsItsRecipe) {
  const Names files = {"1_Pooling/config.json",     "2_Dense/model.safetensors",
                       "2_Dense/pytorch_model.bin", "config.json",
                       "model.safetensors",         "modules.json",
                       "onnx/config.json"};
  EXPECT_THAT(selected("", files), ElementsAre("1_Pooling/config.json", "2_Dense/model.safetensors",
                                               "config.json", "modules.json", "model.safetensors"));
  EXPECT_THAT(selected("", files, Need::tokenizer), ElementsAre("config.json"));
}

TEST(HubSelection, MixedRepoGivesSafetensorsUnlessTypeIsNamed) {
  const Names files = {"config.json", "model.safetensors", "m-Q4_K_M.gguf"};
  EXPECT_THAT(selected("", files), ElementsAre("config.json", "model.safetensors"));
  EXPECT_THAT(selected("", files, Need::tokenizer), ElementsAre("config.json"));
  EXPECT_THAT(selected("Q4_K_M", files), ElementsAre("m-Q4_K_M.gguf"));
}

}  // namespace
}  // namespace puna::hub
