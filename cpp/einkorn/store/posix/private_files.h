// Files that are written under their real names, with no lock, and synced together at the end.
#pragma once

#include "einkorn/store/store.h"

namespace einkorn {

std::unique_ptr<PrivateFolder> begin_private_files(std::string folder, bool durable,
                                                   bool on_network);

}  // namespace einkorn
