// A real folder behind file calls that can crash, fail, lose power, or cache as NFS does.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "einkorn/store/posix/file_calls.h"

namespace einkorn {

// It is the process's file calls while it lives. Change its settings only between operations.
class ModelDisk final : public FileCalls {
 public:
  ModelDisk();
  ModelDisk(const ModelDisk&) = delete;
  ModelDisk& operator=(const ModelDisk&) = delete;
  ~ModelDisk() override;

  const std::string& root() const { return root_; }
  // Every file under the root, by its relative path, as another library would find it.
  std::map<std::string, std::string> files() const;
  // Replaces a file as another library would, durably.
  void put(const std::string& name, const std::string& bytes);

  // Calls `work` in a process that dies at the change of that number, counting from 0: that one is
  // half made, and no later call does anything. False if it did not get so far.
  bool crash_at(int change, const std::function<void()>& work);
  // Calls `work`, and fails the call of that number with `code`. False if it did not get so far.
  bool fail_at(int call, int code, const std::function<void()>& work);
  // Each change that was not synced is kept with this chance. Changes to one name keep their order,
  // a rename is whole, and a file's bytes may be cut.
  void lose_power(double chance, std::mt19937& random);

  bool read_only = false;
  bool has_locks = true;
  // Whether it takes direct writes, or refuses the flag, or takes the flag and refuses each write.
  enum class Direct : std::uint8_t { taken, flag_refused, writes_refused };
  Direct direct = Direct::taken;
  std::size_t direct_bytes = 0;
  int cache_drops = 0;
  // Machines other than 0 cache attributes, and remember that a name is absent until they open its
  // folder again.
  int machine = 0;
  bool admits_network = true;

  int open(const std::string& path, int flags) override;
  ssize_t write(int file, std::string_view bytes) override;
  ssize_t write_at(int file, std::string_view bytes, std::uint64_t offset) override;
  int set_direct(int file, bool is_direct) override;
  int reserve(int file, std::uint64_t size) override;
  int drop_cached(int file) override;
  int sync(int file) override;
  int set_modified(int file, std::int64_t nanoseconds) override;
  int lock(int file, LockKind kind) override;
  int rename(const std::string& from, const std::string& to) override;
  int rename_to_new(const std::string& from, const std::string& to) override;
  int unlink(const std::string& path) override;
  int make_folder(const std::string& path) override;
  int remove_folder(const std::string& path) override;
  int status(const std::string& path, struct stat& result, bool follow_links) override;
  bool is_on_network(const std::string& folder) override;

 private:
  static constexpr int none = -1;

  struct Content {
    std::string bytes;
    timespec modified{};
  };
  struct Node {
    bool is_folder = false;
    Content now = {};
    Content synced = {};
  };
  // A folder's node, and a name in it.
  using Name = std::pair<int, std::string>;
  using Names = std::map<Name, int>;
  struct Relink {
    Names names;
    bool is_synced = false;
  };
  struct OpenFile {
    int node = none;
    std::size_t offset = 0;
    bool is_direct = false;
  };
  struct Caches {
    std::set<std::string> absent;
    std::map<std::string, struct stat> attributes;
  };

  bool refuses(bool changes);
  ssize_t store_bytes(int file, std::string_view bytes, std::size_t offset);
  bool is_cached_absent(const std::string& path);
  void remember_absent(const std::string& path);
  Name name_of(const std::string& path) const;
  int node_at(const std::string& path) const;
  int add_node(const std::string& path, bool is_folder);
  void relink(Names names);
  void note_time(int file);
  // Also marks the earlier changes that the marked ones come after.
  void add_causes(std::vector<bool>& marked) const;
  void rebuild(int folder, const std::string& path) const;
  void take_as_synced();

  std::string root_;
  std::mutex mutex_;
  std::vector<Node> nodes_{{true}};
  Names names_;
  Names synced_names_;
  std::vector<Relink> relinks_;
  std::map<int, OpenFile> open_files_;
  std::map<int, Caches> caches_;
  int changes_left_ = none;
  int calls_left_ = none;
  int failure_ = 0;
  bool is_dead_ = false;
};

}  // namespace einkorn
