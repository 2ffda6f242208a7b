#include "store/journal/model_disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

namespace fs = std::filesystem;

std::string tidy_path(const std::string& path) {
  std::string tidy = fs::path(path).lexically_normal();
  if (tidy.size() > 1 && tidy.ends_with('/')) tidy.pop_back();
  return tidy;
}

std::string above(const std::string& path) { return path.substr(0, path.rfind('/')); }

int fail_with(int code) {
  errno = code;
  return -1;
}

}  // namespace

ModelDisk::ModelDisk() {
  // Thousands of folders are made, and none needs to last.
  root_ = (::access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path()) / "ekXXXXXX";
  if (::mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
  root_ = fs::canonical(root_).string() + '/';
  replace_file_calls(this);
}

ModelDisk::~ModelDisk() {
  replace_file_calls(nullptr);
  fs::remove_all(root_);
}

std::map<std::string, std::string> ModelDisk::files() const {
  std::map<std::string, std::string> found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_)) {
    if (!entry.is_regular_file()) continue;
    std::string& bytes = found[entry.path().string().substr(root_.size())];
    bytes.resize(entry.file_size());
    std::ifstream(entry.path()).read(bytes.data(), std::ssize(bytes));
  }
  return found;
}

void ModelDisk::put(const std::string& name, const std::string& bytes) {
  for (auto slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    make_folder(root_ + name.substr(0, slash));
  }
  const int file = open(root_ + "new", O_WRONLY | O_CREAT);
  write(file, bytes);
  ::close(file);
  rename(root_ + "new", root_ + name);
  take_as_synced();
}

bool ModelDisk::crash_at(int change, const std::function<void()>& work) {
  changes_left_ = change;
  try {
    work();
  } catch (const Error&) {
    if (!is_dead_) throw;
  }
  changes_left_ = none;
  return std::exchange(is_dead_, false);
}

bool ModelDisk::fail_at(int call, int code, const std::function<void()>& work) {
  calls_left_ = call;
  failure_ = code;
  work();
  return std::exchange(calls_left_, none) == none;
}

void ModelDisk::lose_power(double chance, std::mt19937& random) {
  std::bernoulli_distribution survives(chance);
  std::vector<bool> kept;
  for (const Relink& each : relinks_) kept.push_back(each.is_synced || survives(random));
  add_causes(kept);
  names_ = synced_names_;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    for (const auto& [name, node] : kept[i] ? relinks_[i].names : Names()) names_[name] = node;
  }
  for (Node& node : nodes_) {
    if (node.now.bytes == node.synced.bytes || survives(random)) continue;
    if (survives(random)) {
      node.now.bytes.resize(node.now.bytes.size() / 2);
    } else {
      node.now = node.synced;
    }
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(root_)) fs::remove_all(entry);
  rebuild(0, root_);
  take_as_synced();
}

int ModelDisk::open(const std::string& path, int flags) {
  const std::lock_guard lock(mutex_);
  const std::string tidy = tidy_path(path);
  const bool creates = (flags & O_CREAT) != 0;
  if (refuses(creates)) return -1;
#ifdef O_TMPFILE
  // As on NFS, every file has a name.
  if ((flags & O_TMPFILE) == O_TMPFILE) return fail_with(EOPNOTSUPP);
#endif
  if (is_cached_absent(creates ? above(tidy) : tidy)) return fail_with(ENOENT);
  const int file = FileCalls::open(path, flags);
  if (file < 0) {
    if (errno != ENOENT) return -1;
    remember_absent(tidy);
    return fail_with(ENOENT);
  }
  Caches& caches = caches_[machine];
  caches.attributes.erase(tidy);
  std::erase_if(caches.absent,
                [&](const auto& name) { return name == tidy || above(name) == tidy; });
  int node = node_at(tidy);
  const bool is_new = node == none && creates;
  if (is_new) node = add_node(tidy, false);
  open_files_[file] = {node};
  if (is_new || (flags & O_TRUNC) != 0) {
    nodes_[node].now.bytes.clear();
    note_time(file);
  }
  return file;
}

ssize_t ModelDisk::write(int file, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  std::size_t& offset = open_files_.at(file).offset;
  const ssize_t written = store_bytes(file, bytes, offset);
  if (written > 0) offset += written;
  return written;
}

ssize_t ModelDisk::write_at(int file, std::string_view bytes, std::uint64_t offset) {
  const std::lock_guard lock(mutex_);
  if (open_files_.at(file).is_direct) {
    const std::size_t all = reinterpret_cast<std::uintptr_t>(bytes.data()) | bytes.size() | offset;
    if (direct == Direct::writes_refused || all % 4096 != 0) return fail_with(EINVAL);
    direct_bytes += bytes.size();
  }
  return store_bytes(file, bytes, offset);
}

// A direct write is no more durable than another, since a disk has a cache too.
ssize_t ModelDisk::store_bytes(int file, std::string_view bytes, std::size_t offset) {
  if (changes_left_ == 0 && !is_dead_) {
    is_dead_ = true;
    bytes = bytes.substr(0, bytes.size() / 2);
  } else if (refuses(true)) {
    return -1;
  }
  std::string& contents = nodes_[open_files_.at(file).node].now.bytes;
  contents.resize(std::max(contents.size(), offset));
  contents.replace(offset, bytes.size(), bytes);
  const ssize_t written = FileCalls::write_at(file, bytes, offset);
  note_time(file);
  return written;
}

int ModelDisk::set_direct(int file, bool is_direct) {
  const std::lock_guard lock(mutex_);
  if (is_direct && direct == Direct::flag_refused) return fail_with(EINVAL);
  open_files_.at(file).is_direct = is_direct;
  return 0;
}

int ModelDisk::reserve(int file, std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (refuses(true)) return -1;
  nodes_[open_files_.at(file).node].now.bytes.resize(size);
  return ::ftruncate(file, static_cast<off_t>(size));
}

int ModelDisk::drop_cached(int /*file*/) {
  const std::lock_guard lock(mutex_);
  ++cache_drops;
  return 0;
}

int ModelDisk::sync(int file) {
  const std::lock_guard lock(mutex_);
  if (refuses(true)) return -1;
  const int node = open_files_.at(file).node;
  if (node == none) return 0;
  nodes_[node].synced = nodes_[node].now;
  for (Relink& each : relinks_) {
    for (const auto& [name, target] : each.names) each.is_synced |= name.first == node;
  }
  return 0;
}

int ModelDisk::set_modified(int file, std::int64_t nanoseconds) {
  const std::lock_guard lock(mutex_);
  if (refuses(false) || FileCalls::set_modified(file, nanoseconds) != 0) return -1;
  note_time(file);
  return 0;
}

int ModelDisk::lock(int file, LockKind kind) {
  const std::lock_guard lock(mutex_);
  if (!has_locks) return fail_with(ENOLCK);
  return refuses(false) ? -1 : FileCalls::lock(file, kind);
}

int ModelDisk::rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  if (refuses(true)) return -1;
  if (is_cached_absent(tidy_path(from))) return fail_with(ENOENT);
  if (FileCalls::rename(from, to) != 0) return -1;
  caches_[machine].absent.erase(tidy_path(to));
  relink({{name_of(from), none}, {name_of(to), node_at(from)}});
  return 0;
}

int ModelDisk::rename_to_new(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  if (refuses(true) || FileCalls::rename_to_new(from, to) != 0) return -1;
  relink({{name_of(from), none}, {name_of(to), node_at(from)}});
  return 0;
}

int ModelDisk::unlink(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (refuses(true)) return -1;
  if (is_cached_absent(tidy_path(path))) return fail_with(ENOENT);
  if (FileCalls::unlink(path) != 0) return -1;
  relink({{name_of(path), none}});
  return 0;
}

int ModelDisk::make_folder(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (refuses(true)) return -1;
  caches_[machine].absent.erase(tidy_path(path));
  if (FileCalls::make_folder(path) != 0) return -1;
  add_node(path, true);
  return 0;
}

int ModelDisk::remove_folder(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (refuses(true) || FileCalls::remove_folder(path) != 0) return -1;
  relink({{name_of(path), none}});
  return 0;
}

int ModelDisk::status(const std::string& path, struct stat& result, bool follow_links) {
  const std::lock_guard lock(mutex_);
  const std::string tidy = tidy_path(path);
  if (refuses(false)) return -1;
  if (is_cached_absent(tidy)) return fail_with(ENOENT);
  auto& attributes = caches_[machine].attributes;
  if (machine != 0 && attributes.contains(tidy)) {
    result = attributes[tidy];
    return 0;
  }
  if (FileCalls::status(path, result, follow_links) != 0) return -1;
  attributes[tidy] = result;
  return 0;
}

bool ModelDisk::is_on_network(const std::string& /*folder*/) {
  return machine != 0 && admits_network;
}

bool ModelDisk::refuses(bool changes) {
  if (changes && changes_left_ != none && changes_left_-- == 0) is_dead_ = true;
  if (is_dead_) return fail_with(EIO) != 0;
  if (calls_left_ != none && calls_left_-- == 0) return fail_with(failure_) != 0;
  return changes && read_only && fail_with(EACCES) != 0;
}

bool ModelDisk::is_cached_absent(const std::string& path) {
  return machine != 0 && !path.empty() &&
         (caches_[machine].absent.contains(path) || is_cached_absent(above(path)));
}

void ModelDisk::remember_absent(const std::string& path) {
  if (machine == 0) return;
  if (above(path).empty() || fs::exists(above(path))) {
    caches_[machine].absent.insert(path);
  } else {
    remember_absent(above(path));
  }
}

ModelDisk::Name ModelDisk::name_of(const std::string& path) const {
  const std::string tidy = tidy_path(path);
  return {node_at(above(tidy)), tidy.substr(tidy.rfind('/') + 1)};
}

int ModelDisk::node_at(const std::string& path) const {
  const std::string folder = tidy_path(path) + '/';
  if (!folder.starts_with(root_)) return none;
  if (folder == root_) return 0;
  const auto found = names_.find(name_of(path));
  return found == names_.end() ? none : found->second;
}

int ModelDisk::add_node(const std::string& path, bool is_folder) {
  const int node = static_cast<int>(nodes_.size());
  nodes_.push_back({is_folder});
  relink({{name_of(path), node}});
  return node;
}

void ModelDisk::relink(Names names) {
  for (const auto& [name, node] : names) names_[name] = node;
  relinks_.push_back({std::move(names)});
}

void ModelDisk::note_time(int file) {
  struct stat status{};
  ::fstat(file, &status);
  nodes_[open_files_.at(file).node].now.modified = status.st_mtim;
}

void ModelDisk::add_causes(std::vector<bool>& marked) const {
  std::set<Name> needed;
  for (std::size_t i = marked.size(); i-- > 0;) {
    const Names& names = relinks_[i].names;
    marked[i] = marked[i] || std::ranges::any_of(
                                 names, [&](const auto& it) { return needed.contains(it.first); });
    for (const auto& [name, node] : marked[i] ? names : Names()) needed.insert(name);
  }
}

void ModelDisk::rebuild(int folder, const std::string& path) const {
  for (const auto& [name, number] : names_) {
    if (name.first != folder || number == none) continue;
    const Node& node = nodes_[number];
    const std::string inside = path + name.second;
    if (node.is_folder) {
      fs::create_directory(inside);
      rebuild(number, inside + '/');
    } else {
      std::ofstream(inside) << node.now.bytes;
      const timespec times[] = {node.now.modified, node.now.modified};
      ::utimensat(AT_FDCWD, inside.c_str(), times, 0);
    }
  }
}

void ModelDisk::take_as_synced() {
  synced_names_ = names_;
  relinks_.clear();
  for (Node& node : nodes_) node.synced = node.now;
}

}  // namespace einkorn
