#include "text/tokenizer/loaders/tokenizer_document.h"

#include "base/error.h"

namespace puna {
namespace {

class DocumentBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit DocumentBuilder(TokenizerDocument& document) : document_(document) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add_number(value); }
  bool number_unsigned(uint64_t value) override { return add_number(value); }
  bool number_float(double value, const std::string& /*text*/) override {
    return add_number(value);
  }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(Json::value_t::array); }
  bool start_object(size_t /*size*/) override { return open(Json::value_t::object); }
  bool end_array() override { return close(); }
  bool end_object() override { return close(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

  bool string(std::string& value) override {
    if (list_ == nullptr) return add(std::move(value));
    if (begins_item()) return start_item(Shape::text, value);
    Item& item = list_->items.back();
    const bool is_first = item.shape == Shape::empty_array;
    item.shape = is_first                        ? Shape::one_text
                 : item.shape == Shape::one_text ? Shape::two_texts
                                                 : Shape::other;
    if (item.shape == Shape::other) return true;
    (is_first ? item.first_size : item.second_size) = size_of(value);
    list_->bytes += value;
    return true;
  }

  bool key(std::string& name) override {
    if (list_ != nullptr) return item_depth_ > 0 || start_item(Shape::key, name);
    if (open_.size() == 1) is_in_model_ = name == "model";
    key_ = name;
    return true;
  }

 private:
  using Shape = FlatList::Shape;
  using Item = FlatList::Item;

  static uint32_t size_of(const std::string& text) {
    if (text.size() > UINT32_MAX) fail("the vocabulary is over the limit of 4 GiB");
    return uint32_t(text.size());
  }

  bool begins_item() const { return item_depth_ == 0 && open_.back()->is_array(); }

  bool start_item(Shape shape, const std::string& text = {}) {
    list_->items.push_back({list_->bytes.size(), size_of(text), 0, 0, shape});
    list_->bytes += text;
    return true;
  }

  Json& next_place() {
    if (open_.empty()) return document_.root;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }

  bool add(Json value) {
    if (list_ == nullptr) {
      next_place() = std::move(value);
    } else if (begins_item()) {
      start_item(Shape::other);
    } else {
      list_->items.back().shape = Shape::other;
    }
    return true;
  }

  template <class Number>
  bool add_number(Number value) {
    if (list_ == nullptr || begins_item()) return add(value);
    Item& item = list_->items.back();
    item.number = double(value);
    const bool is_id = item.shape == Shape::key && std::is_unsigned_v<Number>;
    item.shape = is_id                           ? Shape::key_and_id
                 : item.shape == Shape::one_text ? Shape::text_and_score
                                                 : Shape::other;
    return true;
  }

  bool open(Json::value_t type) {
    if (list_ != nullptr) {
      type == Json::value_t::array&& begins_item() ? start_item(Shape::empty_array) : add(nullptr);
      ++item_depth_;
    } else {
      const bool is_of_model = is_in_model_ && open_.size() == 2 && open_.back()->is_object();
      open_.push_back(&(next_place() = type));
      if (is_of_model && key_ == "vocab") list_ = &(document_.vocab = {});
      if (is_of_model && key_ == "merges") list_ = &(document_.merges = {});
    }
    return open_.size() + item_depth_ <= kMaxJsonDepth;
  }

  bool close() {
    if (item_depth_ > 0) {
      --item_depth_;
    } else {
      open_.pop_back();
      list_ = nullptr;
    }
    return true;
  }

  TokenizerDocument& document_;
  std::vector<Json*> open_;  // the arrays and objects of the tree that are not yet closed
  std::string key_;
  bool is_in_model_ = false;
  FlatList* list_ = nullptr;  // set while the innermost of `open_` is a flat list
  size_t item_depth_ = 0;     // how many arrays and objects are open within that list
};

}  // namespace

TokenizerDocument::TokenizerDocument(std::string_view json, std::string_view name) : text(json) {
  DocumentBuilder builder(*this);
  if (Json::sax_parse(text, &builder)) return;
  parse_json(text, name);  // which says what is wrong
  fail("{} is not valid JSON", name);
}

Json TokenizerDocument::tree_of(const char* key) const {
  return std::move(parse_json(text, "tokenizer.json")["model"][key]);
}

}  // namespace puna
