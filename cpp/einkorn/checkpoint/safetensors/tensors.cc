#include "einkorn/checkpoint/safetensors/tensors.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/codec/digest.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint::safetensors {
namespace {

constexpr Index held_slab_bytes = Index{4} << 20;
constexpr std::string_view packed_pairs = "float4_e2m1fn_x2";

std::vector<Box> slab_boxes(const Indices& shape, const arrays::DataType& dtype,
                            Index budget = held_slab_bytes, const Indices& chunk_shape = {}) {
  const Grid slabs = slabs_of(shape, dtype.size, budget, chunk_shape);
  std::vector<Box> boxes;
  slabs.for_each_cell(slabs.whole,
                      [&](const Indices& cell) { boxes.push_back(slabs.cell_box(cell)); });
  return boxes;
}

// Takes the bytes that tensors have in memory, in the order of the file.
class TensorSink {
 public:
  explicit TensorSink(Upload& upload) : upload_(upload) {}

  void append(const Buffer& bytes, bool packs) {
    for (std::size_t at = 0; at < bytes.size(); at += held_slab_bytes) {
      throw_if_cancelled();
      const std::string_view some = bytes.view().substr(at, held_slab_bytes);
      packs ? append_packed(some) : upload_.append(some);
    }
  }

 private:
  // A slab may end within a byte, though no tensor does.
  void append_packed(std::string_view elements) {
    std::string packed;
    for (const char element : elements) {
      if (has_low_) packed += static_cast<char>(low_ | (element & 15) << 4);
      low_ = element & 15;
      has_low_ = !has_low_;
    }
    upload_.append(packed);
  }

  Upload& upload_;
  int low_ = 0;
  bool has_low_ = false;
};

}  // namespace

Tensors::Tensors(int host, int hosts, std::uint64_t max_file_bytes)
    : max_file_bytes_(max_file_bytes), relayed_(std::make_shared<Snapshot>(host, hosts)) {}

Tensors::Tensor& Tensors::add(const std::string& leaf, const std::string& name,
                              const std::string& dtype, const Indices& shape) {
  const bool is_pairs = dtype == packed_pairs && !shape.empty();
  const std::optional<DType> type = is_pairs ? DType::float4_e2m1fn : find_dtype(dtype);
  if (!type || !has_dtype(*type))
    throw UnsupportedError(fmt::format("safetensors has no dtype for {}", dtype));
  if (name == metadata_name)
    throw InvalidArgumentError(fmt::format("safetensors keeps the name {} for itself", name));
  arrays::check_rank(shape.size());
  if (const auto [other, is_new] = by_name_.try_emplace(name, tensors_.size()); !is_new) {
    throw InvalidArgumentError(fmt::format("its name would be {}, which is that of {} too",
                                           quote(name, 400), tensors_[other->second].leaf));
  }
  Tensor tensor{leaf, {name, *type, shape}, {}, shape};
  if (!tensor.entry.is_packed()) tensor.dtype = arrays::DataType::of(*type);
  if (is_pairs) tensor.entry.shape.back() *= 2;
  const std::uint64_t bytes = tensor.entry.bytes();
  if (!files_.back().empty() && last_file_bytes_ + bytes > max_file_bytes_) {
    files_.emplace_back();
    last_file_bytes_ = 0;
  }
  last_file_bytes_ += bytes;
  files_.back().push_back(tensors_.size());
  tensor.is_written_here = writer_of(files_.size() - 1) == host();
  return tensors_.emplace_back(std::move(tensor));
}

std::vector<std::size_t> Tensors::add_array(const std::string& leaf, const std::string& name,
                                            const std::string& dtype, const Indices& shape,
                                            const std::vector<Shard>& shards, bool may_span) {
  Tensor& tensor = add(leaf, name, dtype, shape);
  const auto writer_holds = [&](const Shard& shard) {
    return std::ranges::count(shard.hosts, writer_of(files_.size() - 1)) > 0;
  };
  const bool is_at_hand =
      is_copy(shards) ? !may_span : is_shared(shards) && std::ranges::all_of(shards, writer_holds);
  if (hosts() > 1 && !is_at_hand) {
    tensor.stored = relayed_->arrays().size();
    return relayed_->add_array(leaf, name, tensor.dtype, shape, shards);
  }
  // Only its checks matter.
  choose_pieces(shape, tensor.dtype.size, shards);
  tensor.is_compared = hosts() > 1 && is_copy(shards);
  std::vector<std::size_t> wanted;
  for (std::size_t i = 0; i < shards.size() && (tensor.is_written_here || tensor.is_compared);
       ++i) {
    if (!shards[i].hosts.empty() && !writer_holds(shards[i])) {
      throw InvalidArgumentError("it lies on more hosts than the 1 that is saving");
    }
    if (is_empty(shards[i].box)) continue;
    tensor.shards[i].box = shards[i].box;
    wanted.push_back(i);
  }
  return wanted;
}

void Tensors::give_shard(std::size_t array, std::size_t shard, const arrays::NdArray& memory,
                         bool may_change) {
  Tensor& tensor = tensors_.at(array);
  if (tensor.stored) return relayed_->give_shard(*tensor.stored, shard, memory, may_change);
  const auto found = tensor.shards.find(shard);
  if (found == tensor.shards.end() || memory.dtype != tensor.dtype ||
      memory.shape != box_shape(found->second.box)) {
    throw InvalidArgumentError(
        fmt::format("a shard of {} is not one that was planned", tensor.leaf));
  }
  found->second.memory = memory;
  tensor.may_change = may_change;
}

void Tensors::add_stored(const std::string& leaf, const std::string& name, const std::string& dtype,
                         const Origin& origin, std::size_t number) {
  add(leaf, name, dtype, origin.reader->leaves().arrays.at(number).shape).stored = number;
  origin_ = origin;
}

std::vector<Block> Tensors::blocks_of(const Tensor& tensor) {
  std::vector<Block> blocks;
  for (const auto& [number, block] : tensor.shards) {
    if (block.memory.data() == nullptr)
      throw InvalidArgumentError(fmt::format("a shard of {} was not given", tensor.leaf));
    blocks.push_back(block);
  }
  return blocks;
}

std::string Tensors::digest_of(const Tensor& tensor) {
  const std::vector<Block> blocks = blocks_of(tensor);
  const std::vector<Box> boxes = slab_boxes(tensor.shape, tensor.dtype);
  std::vector<std::string> digests(boxes.size());
  parallel_for(boxes.size(), [&](std::size_t i) {
    digests[i] = content_digest(bytes_in(blocks, boxes[i]).view());
  });
  return content_digest(dump_json(digests));
}

// Each slab is a block of its own, so that its memory is reused and goes as soon as it is written.
void Tensors::copy_changing() {
  std::vector<std::pair<Block*, std::shared_ptr<const std::vector<Block>>>> copies;
  for (Tensor& tensor : tensors_) {
    if (!std::exchange(tensor.may_change, false)) continue;
    const auto blocks = std::make_shared<const std::vector<Block>>(blocks_of(tensor));
    tensor.shards.clear();
    for (Box& box : slab_boxes(tensor.shape, tensor.dtype)) {
      Block& slab = tensor.shards[tensor.shards.size()];
      slab.box = std::move(box);
      copies.emplace_back(&slab, blocks);
    }
    tensor.is_in_slabs = true;
  }
  parallel_for(copies.size(), [&](std::size_t i) {
    *copies[i].first = gather(*copies[i].second, copies[i].first->box);
  });
}

void Tensors::finish() {
  relayed_->finish();
  for (Tensor& tensor : tensors_) {
    if (tensor.is_compared) digests_[tensor.leaf] = digest_of(tensor);
    if (tensor.is_written_here) continue;
    tensor.shards.clear();
    tensor.may_change = false;
  }
  copy_changing();
}

std::vector<std::size_t> Tensors::own_files() const {
  std::vector<std::size_t> files;
  for (std::size_t file = host(); file < files_.size(); file += hosts()) files.push_back(file);
  return files;
}

Buffer Tensors::index() const {
  WeightMap map;
  std::uint64_t total = 0;
  for (std::size_t file = 0; file < files_.size(); ++file) {
    for (const std::size_t number : files_[file]) {
      map[tensors_[number].entry.name] = file_name(file, files_.size());
      total += tensors_[number].entry.bytes();
    }
  }
  return encode_index(map, total);
}

std::string Tensors::fingerprint() const {
  std::string plan(index().view());
  for (const Tensor& tensor : tensors_) {
    plan += fmt::format("{}{}{}", tensor.leaf, dtype_name(tensor.entry.dtype),
                        arrays::list_text(tensor.shape));
  }
  return content_digest(plan);
}

void Tensors::write_file(std::size_t file, const Json& metadata, Upload& upload) {
  std::vector<TensorEntry> entries;
  for (const std::size_t number : files_[file]) entries.push_back(tensors_[number].entry);
  const std::string header = lay_out(entries, metadata);
  std::multimap<std::uint64_t, Tensor*> in_order;
  std::uint64_t size = header.size();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    in_order.emplace(entries[i].offset, &tensors_[files_[file][i]]);
    size += entries[i].bytes();
  }
  upload.expect(size);
  upload.append(header);

  TensorSink sink(upload);
  std::vector<Region> regions;
  std::vector<bool> regions_pack;
  const auto append_regions = [&] {
    origin_.read(regions, [&](std::size_t first, const std::vector<arrays::NdArray>& some) {
      for (std::size_t i = 0; i < some.size(); ++i)
        sink.append(some[i].buffer, regions_pack[first + i]);
    });
    regions.clear();
    regions_pack.clear();
  };
  for (const auto& [offset, tensor] : in_order) {
    const bool packs = tensor->entry.is_packed() && tensor->entry.shape == tensor->shape;
    if (const std::optional<std::size_t> number = tensor->stored) {
      const Indices& chunk_shape = origin_.reader->leaves().arrays.at(*number).chunk_shape;
      for (Box& box :
           slab_boxes(tensor->shape, tensor->dtype, origin_.bytes_at_once(*number), chunk_shape)) {
        regions.push_back({*number, std::move(box)});
        regions_pack.push_back(packs);
      }
      continue;
    }
    append_regions();
    if (tensor->is_in_slabs) {
      for (auto& [number, slab] : tensor->shards)
        sink.append(std::exchange(slab.memory.buffer, {}), packs);
    } else {
      const std::vector<Block> blocks = blocks_of(*tensor);
      for (const Box& box : slab_boxes(tensor->shape, tensor->dtype)) {
        sink.append(bytes_in(blocks, box), packs);
      }
    }
    tensor->shards.clear();
  }
  append_regions();
}

}  // namespace einkorn::checkpoint::safetensors
