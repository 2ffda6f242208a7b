#include "einkorn/ops/image/image_op.h"

#include <algorithm>

#include "einkorn/base/blame.h"
#include "einkorn/ops/memory.h"
#include "einkorn/ops/values/normalize.h"

namespace einkorn::ops {
namespace {

Tensor render_result(PendingImage& image, OpContext& context) {
  if (const Tensor* pixels = image.finished()) return *pixels;
  check_result_size(image.dtype(), image.shape());
  Tensor result = context.allocate(image.dtype(), image.shape());
  result.meaning = image.meaning();
  image.render(result.buffer.data());
  return result;
}

Tensor render_to_scratch(PendingImage& image) {
  if (const Tensor* pixels = image.finished()) return *pixels;
  const Shape shape = image.shape();
  Tensor pixels{scratch(Scratch::rendered, check_result_size(image.dtype(), shape)), shape,
                image.dtype()};
  pixels.meaning = image.meaning();
  image.render(pixels.buffer.data());
  return pixels;
}

// Notes the words that are drawn, so that they can be drawn again.
class RecordedDraws final : public OpContext, Random {
 public:
  explicit RecordedDraws(OpContext& outer) : outer_(outer) {}

  Random& random(std::size_t member) override {
    member_ = member;
    source_ = nullptr;
    return *this;
  }
  Tensor allocate(DType dtype, const Shape& shape) override {
    return outer_.allocate(dtype, shape);
  }
  void rewind() { given_ = 0; }

 private:
  std::uint64_t next() override {
    if (given_ == words_.size()) {
      if (source_ == nullptr) source_ = &outer_.random(member_);
      words_.reserve(32);
      words_.push_back(source_->next());
    }
    return words_[given_++];
  }

  OpContext& outer_;
  std::size_t member_ = 0;
  Random* source_ = nullptr;
  std::vector<std::uint64_t> words_;
  std::size_t given_ = 0;
};

// Image ops, and then Normalize ops that each take some of their results.
class FusedImageOps final : public Op {
 public:
  // Takes as much of the chain as it can.
  explicit FusedImageOps(std::span<const OpPtr> chain) {
    for (const OpPtr& op : chain) {
      if (!take(dynamic_cast<const ImageOp*>(op.get())) &&
          !take(dynamic_cast<const Normalize*>(op.get()))) {
        break;
      }
      members_.push_back(op);
    }
  }

  std::size_t count() const { return members_.size(); }
  std::vector<std::string> replaced_keys() const override { return keys_; }
  bool is_random() const override { return std::ranges::any_of(members_, &Op::is_random); }

  std::string name() const override {
    std::string names;
    for (const OpPtr& op : members_) names += (names.empty() ? "" : " + ") + op->name();
    return names;
  }

  void apply(Element& element, OpContext& context) const override {
    RecordedDraws draws(context);
    try {
      apply_together(element, draws);
    } catch (const Error& error) {
      // A file that is read in parts may fail for its server, which is not to be asked again here.
      if (blame_for(error.kind()) == Blame::outage || blame_for(error.kind()) == Blame::interrupt)
        throw;
      // The members themselves know best which of them fails first, and in what words.
      draws.rewind();
      for (std::size_t i = 0; i < members_.size(); ++i) {
        IntermediateContext alone(draws, i);
        members_[i]->apply(element, alone);
      }
      throw;
    }
  }

 private:
  bool take(const ImageOp* op) {
    if (op == nullptr || !normalizers_.empty()) return false;
    for (const std::string& key : op->keys()) {
      // Both of these fail at run time, and are left to the lone ops.
      if (!keys_.empty() && key.empty() != keys_[0].empty()) return false;
      if ((op->decodes() && has_key(keys_, key)) || has_key(coordinate_keys_, key)) return false;
    }
    const KeyList moved = op->coordinate_keys();
    if (std::ranges::find_first_of(moved, keys_) != moved.end()) return false;
    coordinate_keys_.insert(coordinate_keys_.end(), moved.begin(), moved.end());
    for (const std::string& key : op->keys()) {
      if (!has_key(keys_, key)) keys_.push_back(key);
    }
    steps_.push_back(op);
    return true;
  }

  bool take(const Normalize* op) {
    if (op == nullptr) return false;
    for (const std::string& key : op->keys()) {
      if (!has_key(keys_, key) || normalizer_of(key) != nullptr) return false;
    }
    normalizers_.push_back(op);
    return true;
  }

  const Normalize* normalizer_of(const std::string& key) const {
    for (const Normalize* op : normalizers_) {
      if (has_key(op->keys(), key)) return op;
    }
    return nullptr;
  }

  // Leaves the element as it was if it throws.
  void apply_together(Element& element, OpContext& context) const {
    PendingImages images(element);
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      steps_[i]->plan(images, steps_[i]->is_random() ? &context.random(i) : nullptr);
    }
    // An op that is not always applied may have left some untouched.
    for (const std::string& key : keys_) images.at(key);
    std::vector<Tensor> results;
    for (auto& [key, image] : images.entries()) {
      const Normalize* normalizer = normalizer_of(*key);
      results.push_back(normalizer != nullptr ? normalizer->run(render_to_scratch(image), context)
                                              : render_result(image, context));
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      value_at(element, *images.entries()[i].key) = std::move(results[i]);
    }
    images.store_coordinates();
  }

  std::vector<OpPtr> members_;
  std::vector<const ImageOp*> steps_;
  std::vector<const Normalize*> normalizers_;
  KeyList keys_;
  KeyList coordinate_keys_;
};

}  // namespace

PendingImage& PendingImages::at(const std::string& key) {
  for (Entry& entry : entries_) {
    if (*entry.key == key) return entry.image;
  }
  add(key, PendingImage(value_at(element_, key).as_tensor()));
  return entries_.back().image;
}

void PendingImages::add(const std::string& key, PendingImage image) {
  entries_.push_back({&key, std::move(image)});
}

Tensor& PendingImages::coordinates(const std::string& key) {
  for (auto& [name, rows] : coordinates_) {
    if (*name == key) return rows;
  }
  return coordinates_.emplace_back(&key, value_at(element_, key).as_tensor()).second;
}

void PendingImages::store_coordinates() {
  for (auto& [key, rows] : coordinates_) value_at(element_, *key) = std::move(rows);
}

void ImageOp::apply(Element& element, OpContext& context) const {
  PendingImages images(element);
  plan(images, is_random() ? &context.random(0) : nullptr);
  for_each_key([&](const std::string& key) {
    Tensor result = render_result(images.at(key), context);
    value_at(element, key) = std::move(result);
  });
  images.store_coordinates();
}

Fusion ImageOp::fuse(std::span<const OpPtr> chain) const {
  const auto fused = std::make_shared<FusedImageOps>(chain);
  return fused->count() > 1 ? Fusion{fused, fused->count()} : Fusion{};
}

}  // namespace einkorn::ops
